"""What every fusion of finished streams offers."""

import math

import torch
from torch import Tensor, nn

from twostream.models.config import ModelConfig
from twostream.models.features import Features, Widths
from twostream.objectives import OBJECTIVES
from twostream.plugins import load_plugin

_LOG_SCALES = (-6.0, 4.0)


class Fusion(nn.Module):
    """Turns what the two streams make of a sample's snippets into one set of logits.

    Its parameters learn on training videos. Streams are overconfident on those, so whatever says
    how far to trust them is fitted by `calibrate`, on videos that they have not seen.
    """

    needs_tokens = False
    needs_logits = False

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.objective = OBJECTIVES[config.objective]

    def summarise(self, rgb: Features, flow: Features) -> Tensor:
        """[B,...]: as much of the work as calibration does not change."""
        raise NotImplementedError

    def decide(self, summary: Tensor) -> Tensor:
        """Logits [B,classes]."""
        raise NotImplementedError

    def calibrate(self, summary: Tensor, targets: Tensor) -> None:
        """Fit `decide` afresh to these samples."""

    def forward(self, rgb: Features, flow: Features) -> Tensor:
        return self.decide(self.summarise(rgb, flow))

    def rgb_weight(self) -> float | None:
        """The RGB stream's share, if the fusion has one number for it; flow has the rest."""
        return None

    @torch.no_grad()
    def fit_scale(self, logits: Tensor, targets: Tensor) -> float:
        """The factor on the logits that gives the least log loss: an inverse temperature.

        As in Platt scaling, the targets are smoothed by 1 / (N + 2). Otherwise a small set
        without mistakes would drive the factor to infinity.
        """
        from scipy.optimize import minimize_scalar

        def loss(log_scale: float) -> float:
            scaled = logits * math.exp(log_scale)
            return self.objective.log_loss(scaled, targets, 1 / (len(targets) + 2)).mean().item()

        return math.exp(minimize_scalar(loss, bounds=_LOG_SCALES, options={"xatol": 1e-3}).x)


def build_fusion(config: ModelConfig, rgb: Widths, flow: Widths, classes: int) -> Fusion:
    return load_plugin(config.fusion_spec.path, Fusion)(config, rgb, flow, classes)
