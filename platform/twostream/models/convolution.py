"""A 3D convolution that is safe to train under autocast."""

import torch
from torch import Tensor, nn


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
