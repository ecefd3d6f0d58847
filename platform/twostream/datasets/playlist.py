"""Media files that were watched one after another, on one clock that runs on across them."""

import math
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import NamedTuple

from twostream.datasets.listing import Row
from twostream.errors import InputError

VideoLength = Callable[[str], float | None]  # seconds, of a video under the name that a list has

_SLACK_SECONDS = 1.0  # Players disagree on a file's length by a few frames.
_LEAST_PIECE_SECONDS = 0.1


class Playlist(NamedTuple):
    """As much of it as a table states. The videos themselves tell the rest."""

    media: list[str]
    lengths: list[float | None]
    total: float | None

    def place(self, events: list[Row], length_of: VideoLength) -> Iterator[Row]:
        """The events on their files' own clocks, cut where one runs on into the next file.

        Each file also gets a row without labels, since it was watched even if nothing happened.
        """
        events = sorted(events, key=lambda event: event.start)
        named = list(dict.fromkeys(event.path for event in events))
        is_stated = set(named) <= set(self.media)
        media = self.media if is_stated else named
        lengths = self.lengths
        if not is_stated or len(lengths) != len(media) or None in lengths:
            lengths = list(map(length_of, media))
        starts = self._starts(media, lengths, events[0].origin)
        if not is_stated and self.total and None not in lengths:
            starts = _after_unnamed_files(starts, self.total, media, events)
        for name in media:
            yield events[0]._replace(path=name, labels=(), start=0.0, end=None)
        for event in events:
            yield from _pieces(event, media, starts)

    def _starts(self, media: list[str], lengths: list[float | None], origin: str) -> list[float]:
        """When each file starts, and then when the last one ends."""
        known = [length for length in lengths if length is not None]
        rest = math.inf  # The last file's length decides nothing.
        if None in lengths[:-1]:
            if not self.total or len(lengths) - len(known) > 1:
                raise InputError(
                    f"{origin}: the times run on across media files, so they need the length of "
                    f"{media[lengths.index(None)]!r}, which cannot be read under data.videos."
                )
            rest = self.total - sum(known)
        return [0.0, *accumulate(rest if length is None else length for length in lengths)]


def _after_unnamed_files(
    starts: list[float], total: float, media: list[str], events: list[Row]
) -> list[float]:
    """An old export does not name files without events, which may come before or after others."""
    if (unnamed := total - starts[-1]) <= _SLACK_SECONDS * len(media):
        return starts
    moved: list[float] = []
    for name, start, end in zip(media, starts, starts[1:], strict=False):
        own = [event for event in events if event.path == name]
        fits_first = own[-1].start <= end + _SLACK_SECONDS
        fits_later = own[0].start >= start + unnamed - _SLACK_SECONDS
        if fits_first and fits_later:
            raise InputError(
                f"{own[0].origin}: the observation is {unnamed:.0f} s longer than the media files "
                f"that it names, so the time at which {name!r} starts is not known; export it as "
                "tabular events, which list every file."
            )
        moved.append(start + unnamed * fits_later)
    return [*moved, total]


def _pieces(event: Row, media: list[str], starts: list[float]) -> Iterator[Row]:
    assert event.end is not None
    own = [at for at, name in enumerate(media) if name == event.path]  # A file may play twice.
    first = max((at for at in own if starts[at] - _SLACK_SECONDS <= event.start), default=None)
    if first is None:
        raise InputError(
            f"{event.origin}: the event starts at {event.start:g} s, but {event.path!r} only "
            f"starts at {starts[own[0]]:g} s of the observation."
        )
    for at in range(first, len(media)):
        goes_on = at + 1 < len(media) and event.end > starts[at + 1] + _LEAST_PIECE_SECONDS
        times = event.start, starts[at + 1] if goes_on else event.end
        start, end = (round(max(time - starts[at], 0.0), 9) for time in times)
        if start < end or not goes_on:
            yield event._replace(path=media[at], start=start, end=end)
        if not goes_on:
            return
