"""Accuracies of scores [N,classes] against labels [N]."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_RESAMPLES = 4000


def ranks(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The place of each right class, from 0. A tie goes to the earlier class, as with argmax."""
    return (np.argsort(-scores, axis=1, kind="stable") == labels[:, None]).argmax(1)


def top_k(scores: np.ndarray, labels: np.ndarray, k: int) -> float:
    return float((ranks(scores, labels) < k).mean())


def confusion_matrix(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Counts [true class, predicted class]."""
    counts = np.zeros((scores.shape[1],) * 2, int)
    np.add.at(counts, (labels, scores.argmax(1)), 1)
    return counts


def class_accuracies(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """[classes]; NaN for a class with no videos."""
    counts = confusion_matrix(scores, labels)
    with np.errstate(invalid="ignore"):
        return counts.diagonal() / counts.sum(1)


def accuracies(scores: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    return {
        "top1": top_k(scores, labels, 1),
        "top5": top_k(scores, labels, 5),
        "mean_class": float(np.nanmean(class_accuracies(scores, labels))),
    }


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
    """The mean of per-video differences, with a 95% bootstrap interval.

    Whole groups are resampled, since clips of one recording are right or wrong together.
    """
    weights = np.ones(len(differences)) if weights is None else weights
    _, group_of = np.unique(groups, return_inverse=True)
    sums, counts = np.bincount(group_of, differences * weights), np.bincount(group_of, weights)
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(sums), size=len(sums)) for _ in range(_RESAMPLES))
    low, high = np.quantile([sums[d].sum() / counts[d].sum() for d in draws], [0.025, 0.975])
    return Interval(float(sums.sum() / counts.sum()), float(low), float(high))
