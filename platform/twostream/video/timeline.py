"""When frames are shown, and which one stands at each position of the output."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from twostream.video.errors import VideoError

DEFAULT_RATE = Fraction(25)
MAX_GAP_SECONDS = 600
_PAUSE = 3  # A gap of more than this many median gaps is a pause, and says nothing of the rate.
_RATE_TOLERANCE = 0.01

T = TypeVar("T")
Ticks = int | Fraction  # time since the first frame, in the stream's time base


class Clock(NamedTuple):
    """What a video's timestamps mean."""

    time_base: Fraction  # seconds a tick
    origin: int  # the first frame's timestamp
    rate: Fraction  # frames a second


def typical_rate(stamps: ArrayLike, time_base: Fraction, stated: Fraction | None) -> Fraction:
    """The rate that timestamps show. A stated rate that agrees is kept, as it is not rounded."""
    gaps = np.sort(np.diff(np.sort(stamps)))
    if not gaps.any():
        return stated or DEFAULT_RATE
    gaps = gaps[gaps > 0]  # Joined recordings have the same stamps twice.
    gaps = gaps[gaps <= _PAUSE * gaps[len(gaps) // 2]]
    seconds = int(gaps.sum()) * time_base
    if stated and abs(len(gaps) / stated - seconds) <= _RATE_TOLERANCE * seconds + time_base:
        return stated
    return len(gaps) / seconds


class Shown(NamedTuple, Generic[T]):
    """A frame and the output positions that it fills: none, one or several."""

    frame: T
    number: int  # among the video's own frames
    seconds: float  # when it appears
    positions: range


class Timeline:
    """With `fps`, position k holds the frame that a player shows k / fps seconds after the first.

    Without it, each frame has one position.
    """

    def __init__(self, clock: Clock, fps: float | None) -> None:
        self._origin = clock.origin
        self._seconds_a_tick = float(clock.time_base)
        self._period = 1 / (clock.rate * clock.time_base)
        self._resamples = fps is not None
        rate = Fraction(fps).limit_denominator(100_000) if fps else clock.rate
        # Timestamps are rounded and jitter, so a frame that is slightly late counts as on time.
        slack, step = rate / (4 * max(clock.rate, rate)), rate * clock.time_base
        # Both count positions. Over one denominator they are exact, and far faster than fractions.
        self._denominator = slack.denominator * step.denominator
        self._slack, self._step = int(slack * self._denominator), int(step * self._denominator)

    def first_position(self, number: int, stamp: int) -> int:
        """The first position of a frame, in a video whose timestamps only ever rise."""
        return self._position(stamp - self._origin) if self._resamples else number

    def place(
        self, stamped: Iterable[tuple[T, int | None]], first_number: int = 0
    ) -> Iterator[Shown[T]]:
        """Lay out consecutive frames, each given with its timestamp if it has one."""
        for number, (frame, begin, end) in enumerate(self._spans(stamped), first_number):
            positions = self._resample(begin, end) if self._resamples else range(number, number + 1)
            yield Shown(frame, number, begin * self._seconds_a_tick, positions)

    def _spans(self, stamped: Iterable[tuple[T, int | None]]) -> Iterator[tuple[T, Ticks, Ticks]]:
        """Each frame with the times at which it appears and goes."""
        stamped = iter(stamped)
        if (first := next(stamped, None)) is None:
            return
        held, stamp = first
        begin: Ticks = 0 if stamp is None else stamp - self._origin
        origin: Ticks = self._origin
        for frame, stamp in stamped:
            end = begin + self._period if stamp is None else stamp - origin
            if end < begin:  # The clock restarts where two recordings were joined.
                origin -= begin + self._period - end
                end = begin + self._period
            yield held, begin, end
            held, begin = frame, end
        yield held, begin, begin + self._period

    def _resample(self, begin: Ticks, end: Ticks) -> range:
        if (gap := (end - begin) * self._seconds_a_tick) > MAX_GAP_SECONDS:
            raise VideoError(
                f"The timestamps jump by {int(gap):,} seconds, "
                f"over the limit of {MAX_GAP_SECONDS} for resampling."
            )
        return range(self._position(begin), self._position(end))

    def _position(self, time: Ticks) -> int:
        """The first position at or after a time."""
        return -((self._slack - time * self._step) // self._denominator)
