"""Fusions of the streams' class scores, each first averaged over the snippets."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from twostream.models.config import ModelConfig
from twostream.models.features import Features, Widths
from twostream.models.fusions.base import Fusion
from twostream.objectives import Objective


def combine_scores(logits: Tensor, weights: Tensor, how: str, objective: Objective) -> Tensor:
    """The weighted mean of S sources' logits [B,S,classes], or of their probabilities."""
    if how == "logits":
        return (weights[:, None] * logits).sum(1)
    return objective.mix(logits, weights)


class _ScoreFusion(Fusion):
    needs_logits = True

    def summarise(self, rgb: Features, flow: Features) -> Tensor:
        """[B,2,classes]"""
        return torch.stack([rgb.logits.mean(1), flow.logits.mean(1)], dim=1).float()


class WeightedScores(_ScoreFusion):
    """The weighted mean, with nothing fitted."""

    scales: Tensor

    def __init__(self, config: ModelConfig, rgb: Widths, flow: Widths, classes: int) -> None:
        super().__init__(config)
        self.combine = config.combine
        weights = torch.tensor([config.rgb_weight, 1 - config.rgb_weight])
        if config.is_joint:
            weights = weights.clamp(min=1e-3)  # A weight of zero has no gradient.
        self.log_weights = nn.Parameter(weights.log(), requires_grad=config.is_joint)
        self.register_buffer("scales", torch.ones(2))  # the inverse of each stream's temperature

    def decide(self, summary: Tensor) -> Tensor:
        scaled, weights = summary * self.scales[:, None], self.log_weights.softmax(0)
        return combine_scores(scaled, weights, self.combine, self.objective)

    def rgb_weight(self) -> float:
        return self.log_weights.softmax(0)[0].item()


class CalibratedScores(WeightedScores):
    """The same with fitted temperatures."""

    def calibrate(self, summary: Tensor, targets: Tensor) -> None:
        if self.combine == "logits":  # With one temperature, the weight means what it says.
            self.scales.fill_(1)
            self.scales.fill_(self.objective.fit_scale(self.decide(summary), targets))
        else:
            for stream in range(2):
                self.scales[stream] = self.objective.fit_scale(summary[:, stream], targets)


class SvmScores(_ScoreFusion):
    """A linear SVM for each class, on the stacked, L2-normalised probabilities."""

    def __init__(self, config: ModelConfig, rgb: Widths, flow: Widths, classes: int) -> None:
        super().__init__(config)
        self.linear = nn.Linear(2 * classes, classes).requires_grad_(False)
        self._reset()

    def summarise(self, rgb: Features, flow: Features) -> Tensor:
        """[B,2*classes]"""
        probabilities = self.objective.probabilities(super().summarise(rgb, flow))
        return F.normalize(probabilities, dim=-1).flatten(1)

    def decide(self, summary: Tensor) -> Tensor:
        return self.linear(summary)

    def calibrate(self, summary: Tensor, targets: Tensor) -> None:
        from sklearn.svm import LinearSVC

        self._reset()
        weight, bias = self.linear.weight, self.linear.bias
        for label, is_true in enumerate(targets.T):
            if is_true.any() and not is_true.all():
                svm = LinearSVC(random_state=0).fit(summary.numpy(), is_true.numpy())
                weight[label], bias[label] = torch.from_numpy(svm.coef_[0]), svm.intercept_[0]
        scale = self.objective.fit_scale(self.linear(summary), targets)
        weight.mul_(scale)
        bias.mul_(scale)

    def _reset(self) -> None:
        """A class with nothing to learn from gets the sum of the streams' scores, less 1."""
        self.linear.weight.copy_(torch.eye(self.linear.out_features).repeat(1, 2))
        self.linear.bias.fill_(-1)
