"""The files that the rows of a Kinetics CSV stand for."""

from twostream.datasets.files import VideoFiles, stem
from twostream.datasets.listing import Row

_CUT_TOLERANCE_SECONDS = 1.5  # Downloaders cut at keyframes.


def kinetics_rows(rows: list[Row], files: VideoFiles) -> list[Row]:
    """A trimmed clip is named `ID_000010_000020` or `ID`; an untrimmed video is named `ID`."""
    by_stem = {stem(path): path for path in sorted(files.videos, reverse=True)}
    names = [f"{row.path}_{int(row.start):06d}_{int(row.end or 0):06d}" for row in rows]
    bare = {
        by_stem[row.path]
        for row, name in zip(rows, names, strict=True)
        if name not in by_stem and row.path in by_stem
    }
    durations = files.durations(bare)
    files.note("Videos of unknown length, taken to be trimmed already", bare - durations.keys())
    found = []
    groups: dict[str, str] = {}  # A clip has one group, however many rows give it a label.
    for row, name in zip(rows, names, strict=True):
        path = by_stem.get(name) or by_stem.get(row.path) or f"{name}.mp4"
        length = (row.end or 0) - row.start
        if durations.get(path, 0) > max(row.start, length + _CUT_TOLERANCE_SECONDS):
            found.append(row._replace(path=path, group=row.group or row.path))
        else:
            group = row.group or groups.setdefault(path, "/".join((*row.labels[:1], row.path)))
            found.append(Row(path, row.labels, row.subset, group))
    return found
