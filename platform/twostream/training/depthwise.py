"""A way around the depthwise convolutions that have no fast bfloat16 gradient on a CPU."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode


class FastDepthwise(TorchFunctionMode):
    """Within it, those that are strided or larger than 3 x 3 are computed in float32.

    In torch 2.14, MobileNetV2's four strided layers otherwise take as long as all the rest of it.
    """

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        if func is F.conv2d and len(args) == 7:  # as nn.Conv2d calls it
            input, weight, _, stride, _, _, groups = args
            if groups == input.shape[1] > 1 and (max(stride) > 1 or weight.shape[-1] > 3):
                with torch.autocast("cpu", enabled=False):
                    return func(input.float(), *args[1:]).bfloat16()
        return func(*args, **(kwargs or {}))
