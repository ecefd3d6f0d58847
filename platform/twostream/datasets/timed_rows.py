"""Making the rows of any table of times fit to find events in, or to classify."""

from twostream.datasets.config import DataConfig
from twostream.datasets.files import VideoFiles
from twostream.datasets.listing import Row
from twostream.errors import InputError

_VIDEOS_MEASURED = 5
_ANY_RATE = 25  # for videos that are missing or damaged, whose rows are only counted


def in_seconds(rows: list[Row], config: DataConfig, files: VideoFiles) -> list[Row]:
    """Frame numbers become the times of each video's own frames, unless a rate is set."""
    if not (counted := {row.path for row in rows if row.in_frames}):
        _refuse_other_units(rows, config, files)
        return rows
    if files.is_store and not config.annotation_fps:
        raise InputError(
            "data.splits counts frames, whose times a store does not have; "
            "set data.annotation_fps to the videos' rate."
        )
    converted = [row for row in rows if not row.in_frames]
    by_video: dict[str, list[Row]] = {video: [] for video in sorted(counted)}
    for row in rows:
        if row.in_frames:
            by_video[row.path].append(row)
    for video, own in by_video.items():
        borders = None if config.annotation_fps else files.frame_borders(video)
        borders = borders or [0.0, 1 / (config.annotation_fps or _ANY_RATE)]
        for row in own:
            start, end = _time(row.start, borders), row.end and _time(row.end, borders)
            converted.append(row._replace(start=start, end=end, in_frames=False))
    return converted


def _time(frame: float, borders: list[float]) -> float:
    """Past the last border, frames go on at the mean rate."""
    count = len(borders) - 1
    return round(borders[int(frame)] if frame <= count else frame * borders[-1] / count, 9)


def _refuse_other_units(rows: list[Row], config: DataConfig, files: VideoFiles) -> None:
    """Whole numbers may count frames or milliseconds; if so, spans end far beyond their videos."""
    spans = [row for row in rows if row.end]
    if config.time_unit or not spans or any(row.start % 1 or (row.end or 0) % 1 for row in rows):
        return
    last = {row.path: row for row in sorted(spans, key=lambda row: row.end or 0)}
    ends = {video: row.end or 0 for video, row in last.items() if video in files}
    durations = files.durations(sorted(ends, key=ends.__getitem__)[-_VIDEOS_MEASURED:])
    if durations and all(ends[video] > 2 * seconds + 1 for video, seconds in durations.items()):
        video, seconds = min(durations.items())
        raise InputError(
            f"{last[video].origin}: a span of {video!r} ends at {ends[video]:g}, but the video "
            f"lasts {seconds:.3g} seconds. If the times count frames or milliseconds, set "
            "data.time_unit to that; if the files are already trimmed, remove those columns."
        )


def as_events(rows: list[Row], files: VideoFiles) -> list[Row]:
    """A row without labels says that nothing happens, unless no test row has any."""
    if not any(row.start or row.end is not None for row in rows):
        raise InputError(
            "data.events needs the time of each event, but data.splits gives none; "
            "add 'start' and 'end' columns, or classify whole videos with the recipe `clips`."
        )
    tested = [row for row in rows if row.subset == "test"]
    if tested and not any(row.labels for row in tested):
        files.notes.append("The test list has no labels, so it is skipped.")
        rows = [row for row in rows if row.subset != "test"]
    if background := {n for row in rows for n in row.labels if n.casefold() == "background"}:
        files.notes.append("The label 'background' is read as the absence of any event.")
        rows = [r._replace(labels=tuple(n for n in r.labels if n not in background)) for r in rows]
    _check_open_ends([row for row in rows if not row.is_unlabelled], files)
    return rows


def _check_open_ends(rows: list[Row], files: VideoFiles) -> None:
    """An empty end is the video's, unless the class starts again: then it was forgotten."""
    starts = sorted((row.start, row.path, label) for row in rows for label in row.labels)
    latest = {(video, label): start for start, video, label in starts}
    open_ended = [row for row in rows if row.end is None and row.labels]
    for row in open_ended:
        for label in row.labels:
            if (again := latest[row.path, label]) > row.start:
                raise InputError(
                    f"{row.origin}: {label!r} has no end, yet starts again at {again:g} s."
                )
    origins = (row.origin or row.path for row in open_ended)
    files.note("Events with no end, which are taken to last until the video's", origins)


def as_spans(rows: list[Row], files: VideoFiles) -> list[Row]:
    """The rows that can be classified, which a point event or a recording's background cannot."""
    if not any(row.origin for row in rows):
        return rows
    rows = [row for row in rows if not row.is_unlabelled]
    points = (row.origin for row in rows if row.start == row.end and row.labels)
    files.note("Point events, which have no frames to classify and are left out", points)
    labelled = {row.subset for row in rows if row.labels}
    return [
        row
        for row in rows
        if row.start != row.end and (row.labels or not row.origin or row.subset not in labelled)
    ]
