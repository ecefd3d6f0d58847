"""DeepEthogram's labels: a file for each video, a row for each frame, a column for each class."""

from itertools import groupby

from twostream.datasets.listing import Listing, Row
from twostream.datasets.sample import Subset
from twostream.datasets.table import Table, squashed, table_under
from twostream.datasets.text import ListFile

_ABSENT, _UNLABELLED = 0, -1
_MARKS = {f"{mark}{zero}": mark for mark in (1, 0, -1) for zero in ("", ".0", ",0")}
_INDEX_NAMES = ("", "unnamed0", "frame", "frames", "index")


def read_deepethogram(file: ListFile, video: str, subset: Subset) -> Listing | None:
    """None if the file has another header."""
    if (table := table_under(file, "background", _is_header)) is None:
        return None
    if not video:
        raise table.header_error("no video has this file's name; call it VIDEO_labels.csv")
    if not table.rows:
        raise table.header_error("there is no row below the header")
    first = list(map(squashed, table.header)).index("background") + 1
    if first > 1:
        _refuse_gaps(table)
    count = len(table.rows)
    whole = Row(video, (), subset, "", 0, count, table.origin(table.rows[-1][0]), in_frames=True)
    rows, is_labelled = [whole], False
    for at, label in enumerate(table.header[first:], first):
        if not label:
            continue
        start = 0
        for mark, run in groupby(_marks(table, at)):
            end = start + len(list(run))
            is_labelled |= mark != _UNLABELLED
            if mark != _ABSENT:
                origin = table.origin(table.rows[start][0])
                rows.append(Row(video, (label,), subset, "", start, end, origin, mark < 0, True))
            start = end
        # The video may go on after the last row.
        rows.append(whole._replace(labels=(label,), start=count, end=None, is_unlabelled=True))
    return Listing("DeepEthogram", rows if is_labelled else [])


def _is_header(names: list[str]) -> bool:
    if names[0] in _INDEX_NAMES:
        names = names[1:]
    return names[:1] == ["background"] and any(names[1:])


def _marks(table: Table, at: int) -> list[int]:
    for number, cells in table.rows:
        if cells[at] not in _MARKS:
            raise table.error(number, f"{table.header[at]} is {cells[at]!r}, not 1, 0 or -1")
    return [_MARKS[cells[at]] for _, cells in table.rows]


def _refuse_gaps(table: Table) -> None:
    """A row that is missing would shift every later event."""
    first = int(_MARKS.get(table.rows[0][1][0]) == 1)
    for frame, (number, cells) in enumerate(table.rows, first):
        if cells[0].removesuffix(".0") != str(frame):
            raise table.error(number, f"expected frame {frame}, not {cells[0]!r}")
