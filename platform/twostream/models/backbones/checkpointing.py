"""Gradient checkpointing for any module, without changing its tensors' names."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack
from torch.utils.checkpoint import checkpoint


def recompute_in_backward(block: nn.Module) -> None:
    block.forward = partial(_checkpointed_forward, block)


def _checkpointed_forward(block: nn.Module, *arguments: Any, **options: Any) -> Any:
    modes = _get_current_function_mode_stack()
    return checkpoint(
        partial(type(block).forward, block, **options),
        *arguments,
        use_reentrant=False,
        context_fn=lambda: (nullcontext(), _second_pass(block, modes)),
    )


@contextmanager
def _second_pass(block: nn.Module, modes: list[TorchFunctionMode]) -> Iterator[None]:
    """It computes as the first did, but adds nothing to the running statistics."""
    momenta = {norm: norm.momentum for norm in block.modules() if isinstance(norm, _BatchNorm)}
    for norm in momenta:
        norm.momentum = 0.0
    try:
        with ExitStack() as entered:
            for mode in modes:
                entered.enter_context(mode)
            yield
    finally:
        for norm, momentum in momenta.items():
            norm.momentum = momentum
