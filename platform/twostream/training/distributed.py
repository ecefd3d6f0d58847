"""The few things that the loop does with other workers. Alone, each is nothing."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

T = TypeVar("T")


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def workers() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def total(tensor: Tensor) -> Tensor:
    if workers() > 1:
        dist.all_reduce(tensor)
    return tensor


def smallest(number: int, device: torch.device) -> int:
    tensor = torch.tensor(number, device=device)
    if workers() > 1:
        dist.all_reduce(tensor, dist.ReduceOp.MIN)
    return int(tensor)


def share_of(items: Sequence[T]) -> Sequence[T]:
    """Every item goes to exactly one worker, with nothing dropped or repeated to even them out."""
    return items[rank() :: workers()]


def agree_on_buffers(network: nn.Module) -> None:
    """Give everyone the first worker's batch-norm statistics, which are the ones saved."""
    if workers() > 1:
        for buffer in network.buffers():
            dist.broadcast(buffer, src=0)


class CpuSyncBatchNorm(TorchFunctionMode):
    """Within it, batch norm trains on the statistics of all workers' samples.

    It stands in for `nn.SyncBatchNorm`, which runs only on GPUs.
    """

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        return (_batch_norm if func is F.batch_norm else func)(*args, **(kwargs or {}))


class _Total(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tensor: Tensor) -> Tensor:
        return total(tensor.clone())

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        return total(gradients[0].clone())


def _batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    if not training:
        return F.batch_norm(input, running_mean, running_var, weight, bias, False, momentum, eps)
    values = input.float().movedim(1, -1)  # [N,...,C]
    rows = values.flatten(0, -2)
    count = total(rows.new_tensor(len(rows)))
    mean = _Total.apply(rows.sum(0)) / count
    variance = _Total.apply((rows - mean).square().sum(0)) / count
    if running_mean is not None and running_var is not None:
        running_mean.lerp_(mean.detach(), momentum)
        running_var.lerp_(variance.detach() * count / (count - 1), momentum)
    values = (values - mean) * (variance + eps).rsqrt()
    if weight is not None and bias is not None:
        values = values * weight + bias
    return values.movedim(-1, 1).to(input.dtype)
