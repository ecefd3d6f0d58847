"""Fusions of the streams' pooled features, r and f, each projected to one width."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from twostream.errors import InputError
from twostream.models.attention import OneQueryAttention
from twostream.models.config import ModelConfig
from twostream.models.features import Features, Widths
from twostream.models.fusions.base import Fusion


class FeatureFusion(Fusion):
    """A subclass makes `self.head`, and defines `join`."""

    head: nn.Module
    scale: Tensor

    def __init__(self, config: ModelConfig, rgb: Widths, flow: Widths) -> None:
        super().__init__(config)
        self.name = config.fusion
        self.project_rgb = _projection(rgb.pooled, config.width)
        self.project_flow = _projection(flow.pooled, config.width)
        self.widths = config.width or rgb.pooled, config.width or flow.pooled
        self.dropout = nn.Dropout(config.dropout)
        self.register_buffer("scale", torch.ones(()))  # the inverse of the fitted temperature

    def summarise(self, rgb: Features, flow: Features) -> Tensor:
        r, f = self.project_rgb(rgb.pooled), self.project_flow(flow.pooled)  # [B,K,width]
        joined = self.join(r, f, rgb.tokens, flow.tokens)
        return self.head(self.dropout(joined)).mean(1)

    def decide(self, summary: Tensor) -> Tensor:
        return summary * self.scale

    def calibrate(self, summary: Tensor, targets: Tensor) -> None:
        self.scale.fill_(self.objective.fit_scale(summary, targets))

    def join(self, r: Tensor, f: Tensor, rgb_tokens: Tensor, flow_tokens: Tensor) -> Tensor:
        raise NotImplementedError

    def common_width(self) -> int:
        if self.widths[0] != self.widths[1]:
            raise InputError(
                f"model.fusion={self.name} adds the streams' features, which are {self.widths[0]} "
                f"and {self.widths[1]} wide; set model.width to project them."
            )
        return self.widths[0]


class Concat(FeatureFusion):
    """A small MLP on [r; f]."""

    def __init__(self, config: ModelConfig, rgb: Widths, flow: Widths, classes: int) -> None:
        super().__init__(config, rgb, flow)
        hidden = min(self.widths)
        self.hidden = nn.Linear(sum(self.widths), hidden)
        self.head = nn.Linear(hidden, classes)

    def join(self, r: Tensor, f: Tensor, rgb_tokens: Tensor, flow_tokens: Tensor) -> Tensor:
        return F.gelu(self.hidden(torch.cat([r, f], dim=-1)))


class Weighted(FeatureFusion):
    """a r + b f, with (a, b) the softmax of two learned numbers."""

    def __init__(self, config: ModelConfig, rgb: Widths, flow: Widths, classes: int) -> None:
        super().__init__(config, rgb, flow)
        self.log_weights = nn.Parameter(torch.zeros(2))
        self.head = nn.Linear(self.common_width(), classes)

    def join(self, r: Tensor, f: Tensor, rgb_tokens: Tensor, flow_tokens: Tensor) -> Tensor:
        a, b = self.log_weights.softmax(0)
        return a * r + b * f

    def rgb_weight(self) -> float:
        return self.log_weights.softmax(0)[0].item()


class Gated(FeatureFusion):
    """g r + (1 - g) f, with g = sigmoid(W [r; f]) for each channel."""

    def __init__(self, config: ModelConfig, rgb: Widths, flow: Widths, classes: int) -> None:
        super().__init__(config, rgb, flow)
        width = self.common_width()
        self.gate = nn.Linear(2 * width, width)
        self.head = nn.Linear(width, classes)

    def join(self, r: Tensor, f: Tensor, rgb_tokens: Tensor, flow_tokens: Tensor) -> Tensor:
        g = self.gate(torch.cat([r, f], dim=-1)).sigmoid()
        return g * r + (1 - g) * f


class CrossAttention(FeatureFusion):
    """Each stream queries the other's tokens or map positions, with a residual."""

    needs_tokens = True

    def __init__(self, config: ModelConfig, rgb: Widths, flow: Widths, classes: int) -> None:
        super().__init__(config, rgb, flow)
        self.rgb_asks = OneQueryAttention(self.widths[0], flow.token)
        self.flow_asks = OneQueryAttention(self.widths[1], rgb.token)
        self.head = nn.Linear(sum(self.widths), classes)

    def join(self, r: Tensor, f: Tensor, rgb_tokens: Tensor, flow_tokens: Tensor) -> Tensor:
        return torch.cat([r + self.rgb_asks(r, flow_tokens), f + self.flow_asks(f, rgb_tokens)], -1)


def _projection(features: int, width: int | None) -> nn.Module:
    norm = nn.LayerNorm(features, elementwise_affine=False)  # backbones differ widely in scale
    return nn.Sequential(norm, nn.Linear(features, width)) if width else norm
