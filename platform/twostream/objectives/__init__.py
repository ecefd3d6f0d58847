"""What labels mean: the targets, the loss, the activation and the metrics.

A sample's targets are bool [classes]. Only methods of tensors are called here, so that a finished
job can read its results without importing torch.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from twostream.objectives import metrics
from twostream.plugins import load_plugin

if TYPE_CHECKING:
    from torch import Tensor

Loss = Callable[["Tensor", "Tensor"], "Tensor"]
"""From logits and targets, both [B,classes], to each sample's loss [B]."""

_LOG_SCALES = (-6.0, 4.0)
_FLICKER_WEIGHT, _LARGEST_JUMP = 0.15, 16


def targets_of(labels: Sequence[Sequence[int]], classes: int) -> np.ndarray:
    targets = np.zeros((len(labels), classes), bool)
    for row, own in zip(targets, labels, strict=True):
        row[list(own)] = True
    return targets


class Objective(ABC):
    name: str
    has_thresholds: bool  # whether each class is decided on its own

    @abstractmethod
    def log_loss(self, logits: "Tensor", targets: "Tensor", smoothing: float = 0) -> "Tensor":
        """[B]"""

    @abstractmethod
    def normalise(self, logits: "Tensor") -> "Tensor":
        """The logits in the form that is saved as scores."""

    @abstractmethod
    def probabilities(self, logits: "Tensor") -> "Tensor": ...

    @abstractmethod
    def mix(self, logits: "Tensor", weights: "Tensor") -> "Tensor":
        """The logits [B,classes] of the weighted mean of S sources' probabilities [B,S,classes]."""

    @abstractmethod
    def metrics(
        self, scores: np.ndarray, targets: np.ndarray, thresholds: Sequence[float] | None = None
    ) -> dict[str, float]: ...

    def hits(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        """[B]: 1 where every true class scores above every other."""
        lowest_true = logits.masked_fill(~targets, math.inf).amin(-1)
        return (lowest_true > logits.masked_fill(targets, -math.inf).amax(-1)).float()

    def fit_scale(self, logits: "Tensor", targets: "Tensor") -> float:
        """The factor on held-out logits that gives the least log loss: an inverse temperature.

        As in Platt scaling, the targets are smoothed by 1 / (N + 2). Otherwise a small set
        without mistakes would drive the factor to infinity.
        """
        from scipy.optimize import minimize_scalar

        def loss(log_scale: float) -> float:
            scaled = logits.detach() * math.exp(log_scale)
            return self.log_loss(scaled, targets, 1 / (len(targets) + 2)).mean().item()

        return math.exp(minimize_scalar(loss, bounds=_LOG_SCALES, options={"xatol": 1e-3}).x)

    def training_loss(self, plugin: str | None, smoothing: float) -> Loss:
        """The log loss, or the user's own function at an import path."""
        if plugin is None:
            return partial(self.log_loss, smoothing=smoothing)
        function = load_plugin(plugin)
        function = function() if isinstance(function, type) else function

        def loss(logits: "Tensor", targets: "Tensor") -> "Tensor":
            losses = function(logits.float(), self._torch_targets(targets))
            # A mean over the batch stands for each sample, and a sample's classes add up.
            return losses.flatten(1).sum(1) if losses.ndim > 1 else losses.expand(len(logits))

        return loss

    @abstractmethod
    def _torch_targets(self, targets: "Tensor") -> "Tensor":
        """The targets as torch's own losses take them."""


class SingleLabel(Objective):
    name, has_thresholds = "single_label", False

    def log_loss(self, logits: "Tensor", targets: "Tensor", smoothing: float = 0) -> "Tensor":
        wanted = targets * (1 - smoothing) + smoothing / targets.shape[-1]
        return -(self.normalise(logits) * wanted).sum(-1)

    def normalise(self, logits: "Tensor") -> "Tensor":
        return _widened(logits).log_softmax(-1)

    def probabilities(self, logits: "Tensor") -> "Tensor":
        return logits.softmax(-1)

    def mix(self, logits: "Tensor", weights: "Tensor") -> "Tensor":
        return (weights.log()[:, None] + logits.log_softmax(-1)).logsumexp(1)

    def metrics(
        self, scores: np.ndarray, targets: np.ndarray, thresholds: Sequence[float] | None = None
    ) -> dict[str, float]:
        return {
            "top1": metrics.top_k(scores, targets, 1),
            "top5": metrics.top_k(scores, targets, 5),
            "mean_class": float(np.nanmean(metrics.class_accuracies(scores, targets))),
        }

    def _torch_targets(self, targets: "Tensor") -> "Tensor":
        return targets.byte().argmax(-1)


class MultiLabel(Objective):
    name, has_thresholds = "multi_label", True

    def log_loss(self, logits: "Tensor", targets: "Tensor", smoothing: float = 0) -> "Tensor":
        logits, wanted = _widened(logits), targets * (1 - smoothing) + smoothing / 2
        return (_softplus(logits) - logits * wanted).sum(-1)

    def normalise(self, logits: "Tensor") -> "Tensor":
        return _widened(logits)

    def probabilities(self, logits: "Tensor") -> "Tensor":
        return logits.sigmoid()

    def mix(self, logits: "Tensor", weights: "Tensor") -> "Tensor":
        present, absent = (weights.log()[:, None] - _softplus(sign * logits) for sign in (-1, 1))
        return present.logsumexp(1) - absent.logsumexp(1)

    def metrics(
        self, scores: np.ndarray, targets: np.ndarray, thresholds: Sequence[float] | None = None
    ) -> dict[str, float]:
        return {
            "map": float(np.nanmean(metrics.average_precisions(scores, targets))),
            "macro_f1": float(np.nanmean(metrics.f1_scores(scores, targets, thresholds))),
            "top1": metrics.top_k(scores, targets, 1),
        }

    def _torch_targets(self, targets: "Tensor") -> "Tensor":
        return targets.float()


class EachStep(MultiLabel):
    """Labels over time. Logits and targets are [B,T,classes], and a target of -1 is unlabelled."""

    def log_loss(self, logits: "Tensor", targets: "Tensor", smoothing: float = 0) -> "Tensor":
        losses = super().log_loss(logits[..., None], targets[..., None], smoothing)
        return (losses * (targets >= 0)).sum(-1).mean(-1)

    def hits(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        """[B]: the share of labelled steps at which every class is right."""
        is_wrong = ((logits > 0) != (targets == 1)) & (targets >= 0)
        return 1 - is_wrong.any(-1).sum(-1) / (targets >= 0).any(-1).sum(-1).clamp(min=1)

    def training_loss(self, plugin: str | None, smoothing: float) -> Loss:
        """With MS-TCN's penalty on scores that flicker from step to step."""
        of_steps = super().training_loss(plugin, smoothing)

        def loss(logits: "Tensor", targets: "Tensor") -> "Tensor":
            present = -_softplus(-_widened(logits))
            jumps = (present[:, 1:] - present[:, :-1].detach()).square().clamp(max=_LARGEST_JUMP)
            # Penalising the true boundaries too would blur them, and make ends late.
            flicker = (jumps * (targets[:, 1:] == targets[:, :-1])).mean((1, 2))
            return of_steps(logits, targets) + _FLICKER_WEIGHT * flicker

        return loss


def _widened(logits: "Tensor") -> "Tensor":
    """In 32 bits or more."""
    return logits.float() if logits.element_size() < 4 else logits


def _softplus(values: "Tensor") -> "Tensor":
    return values.logaddexp(values.new_zeros(()))


SINGLE_LABEL, MULTI_LABEL, EACH_STEP = SingleLabel(), MultiLabel(), EachStep()
OBJECTIVES: dict[str, Objective] = {each.name: each for each in (SINGLE_LABEL, MULTI_LABEL)}


def objective_for(multi_label: bool) -> Objective:
    return MULTI_LABEL if multi_label else SINGLE_LABEL
