"""Which decoded frame stands at each position of the output, with or without resampling."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from math import ceil
from typing import NamedTuple

import av

from twostream.video.errors import VideoError
from twostream.video.source import Source

MAX_GAP_SECONDS = 600


class Shown(NamedTuple):
    """A decoded frame and the output positions that it fills: none, one or several."""

    frame: av.VideoFrame
    number: int  # among the decoded frames
    positions: range


class Timeline:
    """Output position k holds the frame that a player shows k / fps seconds after the first."""

    def __init__(self, source: Source, first: av.VideoFrame, fps: float | None) -> None:
        self._source = source
        self._fps = Fraction(fps).limit_denominator(100_000) if fps else None
        self._origin = source.stamp(first) or 0
        # Timestamps are rounded and jitter, so a frame that is slightly late counts as on time.
        self._slack = 1 / (4 * max(source.rate, self._fps or 0))

    def position(self, number: int, stamp: int) -> int:
        """The first position of a frame, in a video whose timestamps only ever rise."""
        return number if self._fps is None else self._tick(self._seconds(stamp), self._fps)

    def place(self, frames: Iterable[av.VideoFrame], first_number: int) -> Iterator[Shown]:
        if self._fps is None:
            for number, frame in enumerate(frames, first_number):
                yield Shown(frame, number, range(number, number + 1))
            return
        for number, (frame, begin, end) in enumerate(self._spans(frames), first_number):
            if end - begin > MAX_GAP_SECONDS:
                raise VideoError(
                    f"The timestamps jump by {int(end - begin):,} seconds, "
                    f"over the limit of {MAX_GAP_SECONDS} for resampling."
                )
            positions = range(self._tick(begin, self._fps), self._tick(end, self._fps))
            yield Shown(frame, number, positions)

    def _spans(
        self, frames: Iterable[av.VideoFrame]
    ) -> Iterator[tuple[av.VideoFrame, Fraction, Fraction]]:
        """Each frame with the seconds at which it appears and goes."""
        period = 1 / self._source.rate
        held, begin, shift = None, Fraction(0), Fraction(0)
        for frame in frames:
            stamp = self._source.stamp(frame)
            if held is None:
                begin = Fraction(0) if stamp is None else self._seconds(stamp)
            else:
                end = begin + period if stamp is None else self._seconds(stamp) + shift
                if end < begin:  # the clock restarts where two recordings were joined
                    shift += begin + period - end
                    end = begin + period
                yield held, begin, end
                begin = end
            held = frame
        if held is not None:
            yield held, begin, begin + period

    def _seconds(self, stamp: int) -> Fraction:
        return (stamp - self._origin) * self._source.time_base

    def _tick(self, seconds: Fraction, fps: Fraction) -> int:
        return ceil((seconds - self._slack) * fps)
