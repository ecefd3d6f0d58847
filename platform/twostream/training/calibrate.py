"""Temperatures and SVMs, fitted on validation videos and scored there by cross-validation.

Streams are overconfident on the videos that they trained on, so those cannot say how far to trust
each of them.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from torch import Tensor

from twostream.models.features import scores_of
from twostream.models.fusions.features import FeatureFusion
from twostream.models.fusions.scores import SvmScores, WeightedScores
from twostream.training.optimise import classification_loss

_FOLDS = 5
_LOG_SCALES = (-6.0, 4.0)

Fit = Callable[[Tensor], None]  # from these rows, into the fusion
Predict = Callable[[Tensor], Tensor]  # logits for these rows


def fit_scale(logits: Tensor, labels: Tensor) -> float:
    """The factor on the logits that gives the least log loss.

    As in Platt scaling, N right answers count as a little less than certainty, or a small set
    without mistakes would drive the factor to infinity.
    """
    doubt = 1 / (len(labels) + 2)

    def loss(log_scale: float) -> float:
        return classification_loss(logits * math.exp(log_scale), labels, doubt).mean().item()

    return math.exp(minimize_scalar(loss, bounds=_LOG_SCALES, options={"xatol": 1e-3}).x)


@torch.no_grad()
def cross_fit(fit: Fit, predict: Predict, groups: Sequence[str]) -> Tensor:
    """Log probabilities for each video from a fit without its group. Ends fitted on all of them."""
    _, group_of = np.unique(groups, return_inverse=True)
    fold_of = torch.from_numpy(group_of % _FOLDS)
    everything = torch.ones(len(groups), dtype=torch.bool)
    held_out = predict(everything)  # stands if there is only one group
    for fold in fold_of.unique():
        if (others := fold_of != fold).any():
            fit(others)
            held_out[~others] = predict(~others)
    fit(everything)
    return held_out.log_softmax(-1)


def fitter_for_late(fusion: WeightedScores, rgb: Tensor, flow: Tensor, labels: Tensor) -> Fit:
    def fit(rows: Tensor) -> None:
        if fusion.combine == "logits":  # one temperature, so that the weight means what it says
            fusion.scales.fill_(1)
            fused = fusion(scores_of(rgb[rows]), scores_of(flow[rows]))
            fusion.scales.fill_(fit_scale(fused, labels[rows]))
        else:
            for stream, logits in enumerate((rgb, flow)):
                fusion.scales[stream] = fit_scale(logits[rows].mean(1), labels[rows])

    return fit


def fitter_for_svm(fusion: SvmScores, rgb: Tensor, flow: Tensor, labels: Tensor) -> Fit:
    from sklearn.svm import LinearSVC

    stacked = fusion.stack(scores_of(rgb), scores_of(flow))
    weight, bias = fusion.linear.weight, fusion.linear.bias
    unfitted = SvmScores(len(bias)).state_dict()

    def fit(rows: Tensor) -> None:
        fusion.load_state_dict(unfitted)  # it stands for a class with nothing to learn from
        for label in range(len(bias)):
            is_it = labels[rows] == label
            if is_it.any() and not is_it.all():
                svm = LinearSVC(random_state=0).fit(stacked[rows].numpy(), is_it.numpy())
                weight[label], bias[label] = torch.from_numpy(svm.coef_[0]), svm.intercept_[0]
        scale = fit_scale(fusion.linear(stacked[rows]), labels[rows])
        weight.mul_(scale)
        bias.mul_(scale)

    return fit


def fitter_for_temperature(fusion: FeatureFusion, logits: Tensor, labels: Tensor) -> Fit:
    def fit(rows: Tensor) -> None:
        fusion.scale.fill_(fit_scale(logits[rows], labels[rows]))

    return fit
