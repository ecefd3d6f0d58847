"""Fusing saved scores, with no model run."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from twostream.errors import InputError
from twostream.inference.score_files import Scores, read_scores
from twostream.storage import locate

_FLOOR = 1e-12


def read_aligned(files: Sequence[str]) -> list[Scores]:
    """As log probabilities, joined by video and class, with labels if any file has them."""
    first, *others = (read_scores(locate(file)) for file in files)
    aligned = [
        first,
        *(s.aligned_with(first, file) for s, file in zip(others, files[1:], strict=True)),
    ]
    labelled = [scores.labels for scores in aligned if scores.labels is not None]
    for other in labelled[1:]:
        if (differ := other != labelled[0]).any():
            raise InputError(f"The files give {first.videos[differ.argmax()]!r} different labels.")
    labels = labelled[0] if labelled else None
    return [replace(s, values=_log_probabilities(s.values), labels=labels) for s in aligned]


def fuse(sources: Sequence[Scores], weights: Sequence[float], combine: str) -> Scores:
    """The weighted sum of log probabilities, or the weighted mean of probabilities."""
    if (
        len(weights) != len(sources)
        or not all(0 <= w < np.inf for w in weights)
        or not any(weights)
    ):
        raise InputError(f"Give {len(sources)} weights, one for each file, none of them negative.")
    values = np.stack([scores.values for scores in sources])  # [S,N,classes]
    if combine == "probabilities":
        mixed = np.log(np.tensordot(weights, np.exp(values), 1).clip(min=_FLOOR))
    else:
        mixed = np.tensordot(weights, values, 1)
    return replace(sources[0], values=log_softmax(mixed, axis=1))


def fit_weights(held_out: Sequence[Scores], tested: Scores, combine: str) -> list[float]:
    """The weights of least log loss, on other videos than those that they will be scored on."""
    if both := sorted(set(held_out[0].videos) & set(tested.videos)):
        raise InputError(
            f"--fit needs other videos than the fused ones, but both have {both[0]!r}."
        )
    labels = held_out[0].known_labels()
    doubt = 1 / (len(labels) + 2)  # keeps the weights finite where there are no mistakes

    def loss(weights: np.ndarray) -> float:
        fused = fuse(held_out, weights.tolist(), combine).values
        return -(1 - doubt) * fused[np.arange(len(labels)), labels].mean() - doubt * fused.mean()

    start = np.full(len(held_out), 1 / len(held_out))
    return minimize(loss, start, bounds=[(1e-6, 50)] * len(start)).x.tolist()


def _log_probabilities(values: np.ndarray) -> np.ndarray:
    """Rows that sum to 1 are probabilities. Anything else is taken for logits or margins."""
    if values.min() >= 0 and np.allclose(values.sum(1), 1, atol=0.02):
        values = np.log(values.clip(min=_FLOOR))
    return log_softmax(values, axis=1)
