"""What the device is good at, and how much fits on it."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

import psutil
import torch
from torch import nn

from twostream.models.card import Precision
from twostream.training.cpu_gradients import FastGradients

_MEMORY_FOR_ACTIVATIONS = 0.4  # the rest is for gradients in flight, workspaces and loaders
_COPIES_OF_WEIGHTS = 5  # themselves, gradients, two moments and the best epoch's


def compute_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    """`auto` is 16 bits only where the hardware has instructions for them; emulation is slower."""
    if precision == "float32":
        return torch.float32
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    abilities = torch.cpu.get_capabilities()
    native = bool(abilities.get("avx512_bf16") or abilities.get("amx_bf16"))
    return torch.bfloat16 if native or precision == "mixed" else torch.float32


@contextmanager
def autocast(dtype: torch.dtype, device: torch.device) -> Iterator[None]:
    mixed = dtype != torch.float32
    learns_on_cpu = device.type == "cpu" and torch.is_grad_enabled()
    with (
        torch.autocast(device.type, dtype if mixed else None, enabled=mixed),
        FastGradients() if mixed and learns_on_cpu else nullcontext(),
    ):
        yield


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch's CPU generator, and afterwards leave it as the caller had it."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def to_device(network: nn.Module, device: torch.device) -> nn.Module:
    """With channels last, which every convolution library prefers."""
    for module in network.to(device).modules():
        if isinstance(module, nn.Conv2d):
            module.to(memory_format=torch.channels_last)
        elif isinstance(module, nn.Conv3d):
            module.to(memory_format=torch.channels_last_3d)
    return network


def samples_that_fit(
    network: nn.Module,
    forward: Callable[[int], object],
    device: torch.device,
    workers_on_node: int,
) -> int:
    """How many samples' activations fit, given a forward pass on any number of them.

    It goes by total memory, not free memory, so that a resumed run splits its batches alike.
    """
    buffers = [buffer.clone() for buffer in network.buffers()]
    # Autograd keeps weights too, which cancel out here. Batch norm needs at least two samples.
    a_sample = _bytes_kept(forward, 3) - _bytes_kept(forward, 2)
    for buffer, before in zip(network.buffers(), buffers, strict=True):
        buffer.copy_(before)
    if device.type == "cuda":
        memory = torch.cuda.get_device_properties(device).total_memory
    else:
        memory = psutil.virtual_memory().total // workers_on_node
    weights = sum(parameter.nbytes for parameter in network.parameters())
    room = (memory - _COPIES_OF_WEIGHTS * weights) * _MEMORY_FOR_ACTIVATIONS
    return max(1, math.floor(room / max(a_sample, 1)))


def _bytes_kept(forward: Callable[[int], object], samples: int) -> int:
    """What autograd would keep for the backward pass. It is only counted, and takes no memory."""
    sizes: list[int] = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.nbytes), lambda t: t):
        forward(samples)
    return sum(sizes)
