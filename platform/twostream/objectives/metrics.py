"""Metrics of scores [N,classes] against targets, which are bool [N,classes]."""

from collections.abc import Sequence

import numpy as np


def ranks(scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """[N]: how many wrong classes come before the last true one. A tie goes to the earlier class.

    With one label this is the true class's place, from 0. With several, 0 means that all lead.
    """
    is_true = np.take_along_axis(targets, np.argsort(-scores, axis=1, kind="stable"), 1)
    return ((~is_true).cumsum(1) * is_true).max(1)


def top_k(scores: np.ndarray, targets: np.ndarray, k: int) -> float:
    return float((ranks(scores, targets) < k).mean())


def confusion_matrix(scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Counts [true class, predicted class], for one label a sample."""
    counts = np.zeros((scores.shape[1],) * 2, int)
    np.add.at(counts, (targets.argmax(1), scores.argmax(1)), 1)
    return counts


def class_accuracies(scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """[classes]. Like the other metrics by class, it is NaN for a class with no samples."""
    return _ratio(confusion_matrix(scores, targets).diagonal(), targets.sum(0))


def average_precisions(scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """[classes]: the mean of the precision at each of the class's samples."""
    sums = []
    for column, is_true in zip(scores.T, targets.T, strict=True):
        _, called, found = _cutoffs(column, is_true)
        sums.append((np.diff(found, prepend=0) * found / called).sum())
    return _ratio(np.array(sums), targets.sum(0))


def f1_scores(
    logits: np.ndarray, targets: np.ndarray, thresholds: Sequence[float] | None = None
) -> np.ndarray:
    """[classes]. The thresholds are probabilities, 0.5 by default."""
    called = _sigmoid(logits) >= (0.5 if thresholds is None else np.array(thresholds))
    listed = targets.sum(0)
    return _ratio(2 * (called & targets).sum(0), (called.sum(0) + listed) * (listed > 0))


def best_thresholds(logits: np.ndarray, targets: np.ndarray) -> tuple[float, ...]:
    """For each class, the probability that gives the best F1, half way between two samples."""
    cuts = []
    for column, is_true in zip(logits.T, targets.T, strict=True):
        values, called, found = _cutoffs(column, is_true)
        best = (found / (called + is_true.sum())).argmax()
        below = values[best + 1] if best + 1 < len(values) else min(values[best], 0) - 1
        cuts.append((values[best] + below) / 2 if is_true.any() else 0)
    return tuple(_sigmoid(np.array(cuts)).tolist())


def _cutoffs(scores: np.ndarray, is_true: np.ndarray) -> tuple[np.ndarray, ...]:
    """The distinct scores from the highest, how many samples reach each, and how many true ones."""
    values, index = np.unique(-scores, return_inverse=True)
    return -values, np.bincount(index).cumsum(), np.bincount(index, is_true).cumsum()


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits.astype(float)))


def _ratio(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    return np.divide(counts, totals, out=np.full(len(totals), np.nan), where=totals > 0)
