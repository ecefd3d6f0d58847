"""From a detector's changing view of the recent past to lines that tell of each event once."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from twostream.events.steps import POINT_SECONDS
from twostream.inference.detector import FoundEvent

# The newest steps are judged without what follows them, so a start must hold for this long.
_HOLD_SECONDS = 0.5
_WAVER = POINT_SECONDS / 2  # the seconds by which an event may move and still be the same one


@dataclass
class _Open:
    """An event that has been found and not yet reported."""

    event: FoundEvent
    seen: float  # when it was last found
    id: int | None = None  # given once its start is announced


class EventTracker:
    def __init__(self, offset: float, delay: float, ids: Iterator[int]) -> None:
        """`offset` is added to the times in its lines."""
        self._offset, self._delay, self._ids = offset, delay, ids
        self._open: list[_Open] = []
        self._reported_until: dict[str, float] = {}  # by label
        self._now = 0.0

    def update(
        self, found: Sequence[FoundEvent], settled: float, now: float
    ) -> Iterator[dict[str, Any]]:
        """`found` has the events up to `now`, and is not to be trusted before `settled`."""
        self._now = now
        for event in found:
            if event["end"] > settled and (unreported := self._unreported(event)):
                self._note(unreported, settled)
        for each in list(self._open):
            start, end = each.event["start"], each.event["end"]
            if each.seen < now:
                if now - each.seen >= self._delay:
                    yield from self._close(each)
            elif now - end >= self._delay:
                yield from self._close(each)
            elif each.id is None and start < end and now - start >= _HOLD_SECONDS:
                each.id = next(self._ids)
                yield self._line("start", each, "start", "label", "score")

    def finish(self) -> Iterator[dict[str, Any]]:
        """Close the events that are still open, since no more of them will be seen."""
        for each in list(self._open):
            yield from self._close(each)

    def _unreported(self, event: FoundEvent) -> FoundEvent | None:
        """A reported event's end may still move a little, which makes no new event."""
        until = self._reported_until.get(event["label"], -math.inf)
        if event["start"] == event["end"]:
            return event if event["start"] > until + _WAVER else None
        if event["start"] >= until:
            return event
        if event["end"] - until < self._delay:
            return None
        rest = event.copy()
        rest["start"] = until
        return rest

    def _note(self, event: FoundEvent, settled: float) -> None:
        """Bring the open event that this one is up to date, or open a new one."""
        for each in sorted(self._open, key=lambda each: each.id is None):
            known = each.event
            gap = max(known["start"], event["start"]) - min(known["end"], event["end"])
            if each.seen < self._now and known["label"] == event["label"] and gap <= _WAVER:
                each.event, each.seen = event.copy(), self._now
                if known["start"] < settled < known["end"]:
                    each.event["start"] = known["start"]
                return
        self._open.append(_Open(event, self._now))

    def _close(self, each: _Open) -> Iterator[dict[str, Any]]:
        self._open.remove(each)
        if each.seen == self._now:
            label, each.id = each.event["label"], each.id or next(self._ids)
            self._reported_until[label] = max(self._reported_until.get(label, 0), each.event["end"])
            yield self._line("event", each, "start", "end", "label", "score")
        elif each.id:
            yield self._line("withdrawn", each, "start", "label")

    def _line(self, kind: str, each: _Open, *keys: str) -> dict[str, Any]:
        times = {key: round(each.event[key] + self._offset, 3) for key in ("start", "end")}
        values = {**each.event, **times}
        return {"type": kind, "id": each.id, **{key: values[key] for key in keys}}
