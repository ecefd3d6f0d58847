"""The one rule by which a span in seconds becomes frames."""

import numpy as np

ROUNDING_SECONDS = 1e-3  # Many containers keep timestamps in whole milliseconds.


def frames_in_span(seconds: np.ndarray, start: float, end: float | None) -> range:
    """Of frames at these times [N], those from `start` until before `end`; at least one."""
    bounds = np.array([start, np.inf if end is None else end]) - ROUNDING_SECONDS
    first, stop = np.searchsorted(seconds, bounds).tolist()
    first = min(first, len(seconds) - 1)
    return range(first, max(stop, first + 1))
