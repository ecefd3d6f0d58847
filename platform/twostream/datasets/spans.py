"""The start and end columns of a table, and their units."""

import re
from collections.abc import Collection, Iterable, Iterator

from twostream.datasets.columns import first_cells
from twostream.datasets.config import DataConfig
from twostream.datasets.listing import refuse_reversed
from twostream.datasets.table import Table, squashed
from twostream.datasets.times import SECONDS, TimeCells, decimal_marks

_FILLER = "(?:time|timestamp|ts|t|at|segment|clip|event|action|video|temporal|of|in|h+mmss|mmss)*"
_MILLISECONDS = "ms|msecs?|millis|milliseconds?"
_BOUND = re.compile(
    f"{_FILLER}(?:(?P<start>start|begin|onset|from|^t0|^tmin|^in)"
    f"|(?P<end>end|stop|offset|finish|until|to|^t1|^tmax|^out)|(?P<duration>duration|length))"
    f"{_FILLER}(?:(?P<seconds>{SECONDS})|(?P<milliseconds>{_MILLISECONDS}))?"
)
_FRAME = "(?:frames?|fr)(?:number|num|no|nr|index|idx|id)?"
_FRAME_BOUND = re.compile(
    f"(?=.*fr(?!om))(?:{_FRAME})?(?:(?P<start>start(?:ing)?|begin|onset|from|first)"
    f"|(?P<end>end(?:ing)?|stop|offset|to|last)|(?P<duration>duration|length))(?:in)?(?:{_FRAME})?"
)
_INSTANT = re.compile(
    f"(?:time|timestamp|t)(?:in)?(?:(?P<seconds>{SECONDS})|(?P<milliseconds>{_MILLISECONDS}))?"
)
_UNCLEAR_BOUND = re.compile(
    r"\b(start|begin|onset|end|stop)\b(?!.*(date|day))|(start|begin|first|end|stop|last) ?fr"
    r"|frame ?(start|begin|from|end|stop|to)"
)
_ABOUT_TIME = re.compile(r"time|frame|segment|span|interval|range|start|end\b|offset")
_EVERYDAY_WORDS = ("from", "to", "in", "out")  # They name a time only in pairs.
_RANGE = re.compile(r"\W*[0-9:.]+\s*(-|\N{EN DASH}|;|, | |to)\s*[0-9:.]+\W*")


def has_times(titles: Iterable[str]) -> bool:
    """Whether a header has a column of starts, or of instants."""
    for name in map(squashed, titles):
        found = _BOUND.fullmatch(name) or _FRAME_BOUND.fullmatch(name)
        if (found and found["start"]) or _INSTANT.fullmatch(name):
            return True
    return False


class SpanColumns:
    def __init__(self, table: Table, taken: Collection[int], config: DataConfig) -> None:
        self._table = table
        free = {at: _words(title) for at, title in enumerate(table.header) if at not in taken}
        self._columns = self._bounds(free, _BOUND)
        if len(self._columns) < 2 and len(frames := self._bounds(free, _FRAME_BOUND)) == 2:
            self._columns = frames
        others = {at: words for at, words in free.items() if at not in self._columns.values()}
        if len(self._columns) < 2:
            self._refuse_unread(others)
        if config.events and not self._columns:  # A single time makes each row a point event.
            instants = [at for at in free if _INSTANT.fullmatch(squashed(table.header[at]))]
            if len(instants) == 1:
                self._columns = dict.fromkeys(("start", "end"), instants[0])
                del others[instants[0]]
        self._units = {
            at: _stated_unit(table.header[at]) or config.time_unit for at in self._columns.values()
        }
        self.in_frames = "frames" in self._units.values()
        if self.in_frames and len(set(self._units.values())) > 1:
            raise table.header_error("data.time_unit is frames, but a column has another unit")
        self.unused = [table.header[at] for at in others if _ABOUT_TIME.search(others[at])]

    def __bool__(self) -> bool:
        return bool(self._columns)

    def _bounds(self, free: dict[int, str], pattern: re.Pattern[str]) -> dict[str, int]:
        """The columns of the start, and of the end or else the duration."""
        header, columns = self._table.header, dict[str, int]()
        for at in free:
            if found := pattern.fullmatch(squashed(header[at])):
                bound = next(name for name in ("start", "end", "duration") if found[name])
                if columns.setdefault(bound, at) != at and bound != "duration":
                    raise self._table.header_error(
                        f"{header[columns[bound]]!r} and {header[at]!r} are both {bound}s; keep one"
                    )
        if "start" not in columns or "end" in columns:
            columns.pop("duration", None)
        if len(columns) == 1 and free[min(columns.values())] in _EVERYDAY_WORDS:
            return {}
        return columns

    def _refuse_unread(self, others: dict[int, str]) -> None:
        """Ignoring a column that names a stretch of the video would give all of it the label."""
        table = self._table
        for at, words in others.items():
            title = table.header[at]
            if _UNCLEAR_BOUND.search(words):
                cause = "has no partner in frames" if "fr" in words else "is in no known unit"
            elif _ABOUT_TIME.search(words) and any(map(_RANGE.fullmatch, first_cells(table, at))):
                cause = "holds two times"
            else:
                continue
            raise table.header_error(
                f"the column {title!r} {cause}; give spans as 'start' and 'end' in seconds, "
                "or as 'start_frame' and 'end_frame'"
            )
        for bound, at in self._columns.items():
            other = "end" if bound == "start" else "start"
            raise table.header_error(
                f"the header has {table.header[at]!r} but no {other!r} column; add or rename one"
            )

    def read(self, videos: list[str]) -> list[tuple[float, float | None, str]]:
        """Each row's start, end and origin. An empty end is the video's own.

        With `in_frames`, they are the first frame and the one after the last.
        """
        spans = list(self._as_written())
        if not self.in_frames or "duration" in self._columns:
            return spans
        if len(set(self._columns.values())) == 1 or _ends_are_next_starts(spans, videos):
            return spans
        return [(start, None if end is None else end + 1, origin) for start, end, origin in spans]

    def _as_written(self) -> Iterator[tuple[float, float | None, str]]:
        table = self._table
        reader = TimeCells(table, decimal_marks(table, self._columns.values()))

        def time(number: int, cell: str, at: int) -> float:
            if self.in_frames:
                return reader.frame(number, cell, table.header[at])
            per_second = 1000 if self._units[at] == "milliseconds" else 1
            return reader.value(number, cell, table.header[at], per_second)

        for number, cells in table.rows:
            times = {b: time(number, cells[at], at) for b, at in self._columns.items() if cells[at]}
            if "start" not in times and any(times.values()):
                raise table.error(number, "the start is empty")
            start, end, origin = times.get("start", 0.0), times.get("end"), table.origin(number)
            if "duration" in times:
                end = round(start + times["duration"], 9)
            refuse_reversed(start, end, origin, "" if self.in_frames else " s")
            yield start, end, origin


def _stated_unit(title: str) -> str | None:
    name = squashed(title)
    if found := _BOUND.fullmatch(name) or _INSTANT.fullmatch(name):
        return next((unit for unit in ("seconds", "milliseconds") if found[unit]), None)
    return "frames"


def _ends_are_next_starts(spans: list[tuple[float, float | None, str]], videos: list[str]) -> bool:
    """A span includes its last frame, unless most neighbours in the table show otherwise."""
    own = [(video, *span[:2]) for video, span in zip(videos, spans, strict=True)]
    starts = {(video, start) for video, start, _ in own}
    ends = [(video, end) for video, start, end in own if end is not None and end > start]
    touching = sum(end in starts for end in ends)
    return touching > sum((video, end + 1) in starts for video, end in ends)


def _words(title: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", title).lower()
