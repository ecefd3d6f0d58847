"""Gradient checkpointing for any module, without changing its tensors' names."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.utils.checkpoint import checkpoint


def recompute_in_backward(block: nn.Module) -> None:
    block.forward = partial(_checkpointed_forward, block)


def _checkpointed_forward(block: nn.Module, *arguments: Any, **options: Any) -> Any:
    return checkpoint(
        partial(type(block).forward, block, **options),
        *arguments,
        use_reentrant=False,
        context_fn=lambda: (nullcontext(), _keeping_statistics(block)),
    )


@contextmanager
def _keeping_statistics(block: nn.Module) -> Iterator[None]:
    """The second pass must not add the same batch to the running statistics again."""
    momenta = {norm: norm.momentum for norm in block.modules() if isinstance(norm, _BatchNorm)}
    for norm in momenta:
        norm.momentum = 0.0
    try:
        yield
    finally:
        for norm, momentum in momenta.items():
            norm.momentum = momentum
