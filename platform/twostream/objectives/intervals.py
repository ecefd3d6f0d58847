"""Whether a difference between two models is more than noise."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

FEWEST_GROUPS = 5  # An interval from fewer says nothing.
_RESAMPLES = 4000


class Interval(NamedTuple):
    mean: float
    low: float
    high: float

    @property
    def verdict(self) -> str:
        if self.low <= 0 <= self.high:
            return "within the noise"
        return "better" if self.mean > 0 else "worse"


def paired_interval(
    differences: np.ndarray, groups: Sequence[str], weights: np.ndarray | None = None
) -> Interval:
    """The mean of per-sample differences, with a 95% bootstrap interval.

    Whole groups are resampled, since clips of one recording are right or wrong together.
    """
    weights = np.ones(len(differences)) if weights is None else weights
    _, group_of = np.unique(groups, return_inverse=True)
    sums, counts = np.bincount(group_of, differences * weights), np.bincount(group_of, weights)
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(sums), size=len(sums)) for _ in range(_RESAMPLES))
    low, high = np.quantile([sums[d].sum() / counts[d].sum() for d in draws], [0.025, 0.975])
    return Interval(float(sums.sum() / counts.sum()), float(low), float(high))


def standard_error(differences: np.ndarray, groups: Sequence[str]) -> float:
    """Of the mean of per-sample differences, where only groups are independent of each other."""
    _, group_of = np.unique(groups, return_inverse=True)
    deviations = np.bincount(group_of, differences - differences.mean())
    if (count := len(deviations)) < 2:
        return np.inf
    return float(np.sqrt(count / (count - 1) * (deviations**2).sum()) / len(differences))
