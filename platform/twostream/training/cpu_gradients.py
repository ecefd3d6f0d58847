"""Ways around the operations that have no fast bfloat16 gradient on a CPU, in torch 2.14."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode


class FastGradients(TorchFunctionMode):
    """Within it, ViT-Tiny and MobileNetV2 each learn about twice as fast."""

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is F.conv2d and _is_slow_depthwise(args):
            with torch.autocast("cpu", enabled=False):
                return func(args[0].float(), *args[1:]).bfloat16()
        if func is F.scaled_dot_product_attention and _is_plain_attention(args, kwargs):
            query, key, value = args  # [N,heads,P,width] each
            return (query * query.shape[-1] ** -0.5 @ key.mT).softmax(-1) @ value
        return func(*args, **kwargs)


def _is_slow_depthwise(args: tuple) -> bool:
    if len(args) != 7:  # nn.Conv2d passes them all
        return False
    input, weight, _, stride, _, _, groups = args
    return groups == input.shape[1] > 1 and (max(stride) > 1 or weight.shape[-1] > 3)


def _is_plain_attention(args: tuple, options: dict) -> bool:
    """With a gradient to compute, and no mask, dropout or scale of its own."""
    has_options = any(isinstance(each, Tensor) or each for each in options.values())
    return len(args) == 3 and args[0].requires_grad and not has_options
