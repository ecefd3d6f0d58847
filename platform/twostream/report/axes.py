"""Round numbers for an axis, and times as people read them."""

import math
from collections.abc import Sequence

_CLOCK_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600)


def ticks(low: float, high: float, most: int = 5, steps: Sequence[float] = ()) -> list[float]:
    """The multiples of a round step from low to high. The first of `steps` that fits is taken."""
    least = (high - low) / most or 1
    power = 10 ** math.floor(math.log10(least))
    step = next(each for each in (*steps, power, 2 * power, 5 * power, 10 * power) if each >= least)
    first, last = math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9)
    return [round(number * step, 12) for number in range(first, last + 1)]


def time_ticks(seconds: float) -> list[float]:
    return ticks(0, seconds, 7, _CLOCK_STEPS if seconds > 3 else ())


def clock(seconds: float) -> str:
    """Such as 0:07.5, 12:00 or 1:02:03."""
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours, minutes = divmod(minutes, 60)
    rest = f"{tenths / 10:04.1f}".removesuffix(".0")
    return f"{hours}:{minutes:02d}:{rest}" if hours else f"{minutes}:{rest}"
