"""The start and end columns of a table, and the times in them."""

import re
from collections.abc import Collection, Iterator

from twostream.datasets.columns import first_cells, squashed
from twostream.datasets.table import Table

_FILLER = "(?:time|timestamp|ts|t|at|segment|clip|event|action|video|temporal|of|in|h+mmss|mmss)*"
_SECONDS, _MILLISECONDS = "s|secs?|seconds?", "ms|msecs?|millis|milliseconds?"
_BOUND = re.compile(
    f"{_FILLER}(?:(?P<start>start|begin|onset|from|^t0|^tmin|^in)"
    f"|(?P<end>end|stop|offset|finish|until|to|^t1|^tmax|^out)|(?P<duration>duration|length))"
    f"{_FILLER}(?:{_SECONDS}|(?P<ms>{_MILLISECONDS}))?"
)
_UNCLEAR_BOUND = re.compile(
    r"\b(start|begin|onset|end|stop)\b(?!.*(date|day))|(start|begin|first|end|stop|last) ?fr"
    r"|frame ?(start|begin|from|end|stop|to)"
)
_ABOUT_TIME = re.compile(r"time|frame|segment|span|interval|range|start|end\b|offset")
_EVERYDAY_WORDS = ("from", "to", "in", "out")  # They name a time only in pairs.
_NUMBER = r"[0-9]{1,9}(?:[.,][0-9]*)?(?:e[+-]?[0-9]{1,2})?|[.,][0-9]+"
_TIME = re.compile(rf"(?:(?:([0-9]{{1,4}}):)?([0-9]{{1,4}}):)?({_NUMBER}) ?(?:{_SECONDS})?", re.I)
_RANGE = re.compile(r"\W*[0-9:.]+\s*(-|\N{EN DASH}|;|, | |to)\s*[0-9:.]+\W*")
_THOUSANDS_MARK = re.compile(r"(?<=[0-9])(\s(?=[0-9]{3}\b)|,(?=[0-9]{3}\.)|\.(?=[0-9]{3},))")
_MAYBE_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}([.,])[0-9]{3}")


class SpanColumns:
    def __init__(self, table: Table, taken: Collection[int]) -> None:
        self._table = table
        self._columns: dict[str, int] = {}
        self._units: dict[int, int] = {}  # a second in each column's unit
        free = {at: _words(title) for at, title in enumerate(table.header) if at not in taken}
        for at in free:
            if found := _BOUND.fullmatch(squashed(table.header[at])):
                bound = next(name for name in ("start", "end", "duration") if found[name])
                if self._columns.setdefault(bound, at) != at and bound != "duration":
                    first, second = table.header[self._columns[bound]], table.header[at]
                    raise table.header_error(
                        f"{first!r} and {second!r} are both {bound}s; keep one"
                    )
                self._units[at] = 1000 if found["ms"] else 1
        if "start" not in self._columns or "end" in self._columns:
            self._columns.pop("duration", None)
        if len(self._columns) == 1 and free[min(self._columns.values())] in _EVERYDAY_WORDS:
            self._columns.clear()
        others = {at: words for at, words in free.items() if at not in self._columns.values()}
        if len(self._columns) < 2:
            self._refuse_unread(others)
        self.unused = [table.header[at] for at in others if _ABOUT_TIME.search(others[at])]

    def __bool__(self) -> bool:
        return bool(self._columns)

    def _refuse_unread(self, others: dict[int, str]) -> None:
        """Ignoring a column that names a stretch of the video would give all of it the label."""
        table = self._table
        for at, words in others.items():
            title = table.header[at]
            if _UNCLEAR_BOUND.search(words):
                unit = "counts frames" if "fr" in words else "is in no known unit"
                cause = f"the column {title!r} {unit}"
            elif _ABOUT_TIME.search(words) and any(map(_RANGE.fullmatch, first_cells(table, at))):
                cause = f"the column {title!r} holds two times"
            else:
                continue
            raise table.header_error(f"{cause}; give spans as 'start' and 'end' in seconds")
        for bound, at in self._columns.items():
            other = "end" if bound == "start" else "start"
            raise table.header_error(
                f"the header has {table.header[at]!r} but no {other!r} column; add or rename one"
            )

    def read(self) -> Iterator[tuple[float, float | None, str]]:
        """Each row's start and end in seconds, and its origin. An empty end is the video's own."""
        table, columns = self._table, self._columns
        decimal_marks = self._decimal_marks()
        for number, cells in table.rows:
            times = {
                b: self._seconds(number, cells, at, decimal_marks) for b, at in columns.items()
            }
            if times["start"] is None and any(times.values()):
                raise table.error(number, "the start is empty")
            start, end = times["start"] or 0.0, times.get("end")
            if (duration := times.get("duration")) is not None:
                end = round(start + duration, 9)
            if end is not None and end < start:
                raise table.error(
                    number, f"the end, {end:g} s, is not after the start, {start:g} s"
                )
            yield start, end, table.origin(number)

    def _decimal_marks(self) -> set[str]:
        """What other cells show "1.250" or "1,250" to mean, or else the table's delimiter."""
        cells = {row[at] for _, row in self._table.rows for at in self._columns.values()}
        plain = [cell for cell in cells if not _MAYBE_THOUSANDS.fullmatch(cell)]
        if marks := {mark for cell in plain for mark in ".," if mark in cell}:
            return marks
        if self._table.delimiter != ";":
            return {"."}
        return {","} if any(cell.strip("0") for cell in plain) else {".", ","}

    def _seconds(self, number: int, cells: list[str], at: int, marks: set[str]) -> float | None:
        cell, title = cells[at], self._table.header[at]
        if not cell:
            return None
        if (unsure := _MAYBE_THOUSANDS.fullmatch(cell)) and unsure[1] not in marks:
            raise self._table.error(
                number, f"{title} is {cell!r}, where {unsure[1]!r} may mark thousands or decimals"
            )
        if found := _TIME.fullmatch(_THOUSANDS_MARK.sub("", cell)):
            hours, minutes = int(found[1] or 0), int(found[2] or 0)
            seconds = float(found[3].replace(",", "."))
            if found[2] is None:
                return round(seconds / self._units[at], 9)
            if seconds < 60 and (found[1] is None or minutes < 60):
                return round(3600 * hours + 60 * minutes + seconds, 9)
        raise self._table.error(number, f"{title} is {cell!r}, not seconds, mm:ss or hh:mm:ss.ff")


def _words(title: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", title).lower()
