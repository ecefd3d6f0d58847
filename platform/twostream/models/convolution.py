"""Convolutions for the shapes that torch's CPU kernels handle badly."""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Conv3d(nn.Conv3d):
    """On a CPU it learns in float32.

    In torch 2.14 the bfloat16 kernel for a CPU returns arbitrary gradients, or corrupts memory,
    when the input is shorter than the filter. C3D's last group is such a case at its own size.
    """

    def forward(self, input: Tensor) -> Tensor:
        if not (input.is_cpu and torch.is_grad_enabled()):
            return super().forward(input)
        with torch.autocast("cpu", enabled=False):
            return super().forward(input.float())


class DenseConv2d(nn.Conv2d):
    """A filter that covers its whole input is a matrix product, which trains many times faster."""

    @classmethod
    def in_place_of(cls, plain: nn.Conv2d) -> Self:
        dense = cls(plain.in_channels, plain.out_channels, plain.kernel_size[0], device="meta")
        dense.weight, dense.bias = plain.weight, plain.bias
        return dense

    def forward(self, input: Tensor) -> Tensor:
        if input.shape[2:] != self.kernel_size:
            return super().forward(input)
        # With channels last, as they are in training, flattening copies nothing.
        rows, weight = (each.movedim(1, -1).flatten(1) for each in (input, self.weight))
        return F.linear(rows, weight, self.bias)[..., None, None]
