"""Round numbers for an axis, and times as people read them."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple, Self

_CLOCK_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600)


class Axis(NamedTuple):
    title: str
    low: float
    high: float
    is_whole: bool = False  # whether only whole numbers get a tick

    @classmethod
    def around(cls, title: str, values: Collection[float]) -> Self:
        """Between round numbers that take in zero and every value."""
        finite = [0, *filter(math.isfinite, values)]
        low, high = min(finite), max(finite)
        step = _step(high - low, 5)
        first, last = math.floor(low / step), math.ceil(high / step)
        return cls(title, first * step, max(last, first + 1) * step)

    @property
    def ticks(self) -> list[float]:
        step = _step(self.high - self.low, 7)
        return _multiples(max(step, 1) if self.is_whole else step, self.low, self.high)

    def place(self, value: float, first: float, last: float) -> float:
        """Between the pixels of its two ends."""
        share = (value - self.low) / (self.high - self.low or 1)
        return first + (last - first) * min(max(float(share), 0), 1)


def time_ticks(start: float, end: float) -> list[float]:
    return _multiples(_step(end - start, 7, _CLOCK_STEPS if end - start > 3 else ()), start, end)


def clock(seconds: float) -> str:
    """Such as 0:07.5, 12:00 or 1:02:03."""
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours, minutes = divmod(minutes, 60)
    rest = f"{tenths / 10:04.1f}".removesuffix(".0")
    return f"{hours}:{minutes:02d}:{rest}" if hours else f"{minutes}:{rest}"


def _step(length: float, most: int, preferred: Sequence[float] = ()) -> float:
    """A round step, of which at most so many fit the length."""
    least = length / most or 1
    power = 10 ** math.floor(math.log10(least))
    steps = (*preferred, power, 2 * power, 5 * power, 10 * power)
    return next(step for step in steps if step >= least)


def _multiples(step: float, low: float, high: float) -> list[float]:
    first, last = math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9)
    return [round(number * step, 12) for number in range(first, last + 1)]
