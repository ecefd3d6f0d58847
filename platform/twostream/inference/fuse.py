"""Fusing saved scores, with no model run."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.optimize import minimize

from twostream.errors import InputError
from twostream.inference.score_files import Scores, read_scores
from twostream.models.fusions.scores import combine_scores
from twostream.objectives import SINGLE_LABEL, Objective
from twostream.storage import locate


def read_aligned(files: Sequence[str]) -> list[Scores]:
    """Joined by video and class, with labels if any file has them."""
    first, *others = (read_scores(locate(file)) for file in files)
    aligned = [
        first,
        *(s.aligned_with(first, file) for s, file in zip(others, files[1:], strict=True)),
    ]
    labelled = [scores.targets for scores in aligned if scores.targets is not None]
    for other in labelled[1:]:
        if (differ := (other != labelled[0]).any(1)).any():
            raise InputError(f"The files give {first.videos[differ.argmax()]!r} different labels.")
    targets = labelled[0] if labelled else None
    objective = next((s.objective for s in aligned if s.objective.has_thresholds), SINGLE_LABEL)
    return [
        replace(s, values=_as_scores(s.values, objective), targets=targets, objective=objective)
        for s in aligned
    ]


def fuse(sources: Sequence[Scores], weights: Sequence[float], combine: str) -> Scores:
    """The weighted sum of logits, or the weighted mean of probabilities."""
    if (
        len(weights) != len(sources)
        or not all(0 <= w < np.inf for w in weights)
        or not any(weights)
    ):
        raise InputError(f"Give {len(sources)} weights, one for each file, none of them negative.")
    logits = torch.from_numpy(np.stack([scores.values for scores in sources], axis=1))
    objective = sources[0].objective
    fused = combine_scores(logits, logits.new_tensor(weights), combine, objective)
    return replace(sources[0], values=objective.normalise(fused).numpy(), novelty=None)


def fit_weights(held_out: Sequence[Scores], tested: Scores, combine: str) -> list[float]:
    """The weights of least log loss, on other videos than those that they will be scored on."""
    if both := sorted(set(held_out[0].videos) & set(tested.videos)):
        raise InputError(
            f"--fit needs other videos than the fused ones, but both have {both[0]!r}."
        )
    objective, targets = held_out[0].objective, torch.from_numpy(held_out[0].known_targets())
    logits = torch.from_numpy(np.stack([scores.values for scores in held_out], axis=1)).double()
    smoothing = 1 / (len(targets) + 2)  # It keeps the weights finite where there are no mistakes.

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        weights = torch.tensor(values, requires_grad=True)
        fused = combine_scores(logits, weights, combine, objective)
        loss = objective.log_loss(fused, targets, smoothing).mean()
        return loss.item(), torch.autograd.grad(loss, weights)[0].numpy()

    start = np.full(len(held_out), 1 / len(held_out))
    return minimize(loss_and_gradient, start, jac=True, bounds=[(1e-6, 50)] * len(start)).x.tolist()


def _as_scores(values: np.ndarray, objective: Objective) -> np.ndarray:
    """Whatever cannot be probabilities is taken for logits or margins."""
    given = torch.from_numpy(values)
    if values.min() >= 0 and values.max() <= 1 and objective.has_thresholds:
        given = given.logit(1e-12)
    elif values.min() >= 0 and np.allclose(values.sum(1), 1, atol=0.02):
        given = given.clamp(min=1e-12).log()
    return objective.normalise(given).numpy()
