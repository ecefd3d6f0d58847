"""The solver as one CUDA kernel, in which each block of threads solves a pair.

A block can wait for itself, so a pair needs no second launch and no word from the host.
"""

from collections.abc import Callable
from typing import Any

import numba.cuda
import numpy as np
from numba.extending import overload

from twostream.flow.tvl1 import team
from twostream.flow.tvl1.cache import cached
from twostream.flow.tvl1.schedules import Settings
from twostream.flow.tvl1.solver import solve_clip

cuda: Any = numba.cuda  # its type stubs do not describe code inside a kernel

SIMULATED = bool(cuda.config.ENABLE_CUDASIM)
# A warp along each row. The simulator spends a Python thread on each CUDA thread.
BLOCK = (2, 2) if SIMULATED else (32, 32)
_ACROSS, _DOWN = BLOCK
_THREADS = _ACROSS * _DOWN
OPTIONS = {"fastmath": True, "launch_bounds": _THREADS}


def _instead_of(primitive: Any) -> Callable[[team.Function], team.Function]:
    def register(function: team.Function) -> team.Function:
        if SIMULATED:
            primitive.__wrapped__ = function
        else:
            overload(primitive, strict=False, target="cuda")(lambda *_: function)
        return function

    return register


@team.portable
def _rank() -> int:
    return cuda.threadIdx.y * _ACROSS + cuda.threadIdx.x


@_instead_of(team.span)
def _span(start: int, stop: int) -> range:
    return range(start + _rank(), stop, _THREADS)


@_instead_of(team.rows)
def _rows(height: int) -> range:
    return range(cuda.threadIdx.y, height, _DOWN)


@_instead_of(team.columns)
def _columns(width: int) -> range:
    return range(cuda.threadIdx.x, width, _ACROSS)


@_instead_of(team.barrier)
def _barrier() -> None:
    cuda.syncthreads()


@_instead_of(team.total)
def _total(value: np.float32, sums: team.Plane) -> np.float32:
    """Summed as a tree and not with atomics, whose order would vary from run to run."""
    rank, half = _rank(), _THREADS // 2
    sums[rank] = value
    cuda.syncthreads()
    while half:
        if rank < half:
            sums[rank] += sums[rank + half]
        cuda.syncthreads()
        half //= 2
    result = sums[0]
    cuda.syncthreads()
    return result


@_instead_of(team.band_pixels)
def _band_pixels() -> int:
    return 1 << 40  # the whole image


def solve_pairs(
    frames: np.ndarray,  # uint8 [pairs+1,H,W]
    fields: np.ndarray,  # float32 [pairs,H,W,2], the result
    workspaces: np.ndarray,  # float32 [pairs,planes,pixels]
    levels: np.ndarray,
    settings: Settings,
) -> None:
    pair = cuda.blockIdx.x
    workspace = workspaces[pair]
    for index in range(workspace.shape[0]):
        for i in team.span(0, workspace.shape[1]):
            workspace[index, i] = 0
    team.barrier()
    solve_clip(frames[pair : pair + 2], fields[pair : pair + 1], workspace, levels, settings)


kernel = cuda.jit(solve_pairs) if SIMULATED else cached(cuda.jit, solve_pairs, **OPTIONS)
