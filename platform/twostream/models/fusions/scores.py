"""Fusions of the streams' class scores, each first averaged over the snippets."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from twostream.models.config import ModelConfig
from twostream.models.features import Features
from twostream.models.fusions.base import Fusion


def combine_scores(logits: Tensor, weights: Tensor, how: str) -> Tensor:
    """The weighted mean of S sources' logits [S,B,classes], or of their probabilities."""
    weights = weights.view(-1, 1, 1)
    if how == "logits":
        return (weights * logits).sum(0)
    return (weights.log() + logits.log_softmax(-1)).logsumexp(0)


class WeightedScores(Fusion):
    """`late`, and `mean`, which is the same with nothing fitted."""

    scales: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.combine = config.combine
        weights = torch.tensor([config.rgb_weight, 1 - config.rgb_weight])
        if config.is_joint:
            weights = weights.clamp(min=1e-3)  # a weight of zero has no gradient
        self.log_weights = nn.Parameter(weights.log(), requires_grad=config.is_joint)
        self.register_buffer("scales", torch.ones(2))  # the inverse of each stream's temperature

    def forward(self, rgb: Features, flow: Features) -> Tensor:
        logits = torch.stack([rgb.logits.mean(1), flow.logits.mean(1)]).float()
        scaled = logits * self.scales.view(2, 1, 1)
        return combine_scores(scaled, self.log_weights.softmax(0), self.combine)

    def rgb_weight(self) -> float:
        return self.log_weights.softmax(0)[0].item()


class SvmScores(Fusion):
    """A linear SVM on the stacked, L2-normalised softmax scores.

    Until it is fitted, a class's margin is the sum of the streams' scores for it, less 1.
    """

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.linear = nn.Linear(2 * classes, classes).requires_grad_(False)
        self.linear.weight.copy_(torch.eye(classes).repeat(1, 2))
        self.linear.bias.fill_(-1)

    @staticmethod
    def stack(rgb: Features, flow: Features) -> Tensor:
        """[B,2*classes]"""
        scores = (F.normalize(stream.logits.mean(1).softmax(-1)) for stream in (rgb, flow))
        return torch.cat(list(scores), dim=-1)

    def forward(self, rgb: Features, flow: Features) -> Tensor:
        return self.linear(self.stack(rgb, flow))
