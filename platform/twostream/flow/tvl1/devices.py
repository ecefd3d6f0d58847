"""Choosing where the solver runs."""

import ctypes
import logging
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING

import cv2
import numba
import numpy as np

from twostream.errors import InputError, JobError
from twostream.flow.config import Device
from twostream.flow.tvl1 import cpu
from twostream.flow.tvl1.schedules import Schedule

if TYPE_CHECKING:
    from twostream.flow.tvl1.cuda import Gpu

logger = logging.getLogger(__name__)

AGREEMENT_PIXELS = 0.02


@cache
def choose_gpu(device: Device, schedule: Schedule) -> "Gpu | None":
    """The GPU to solve on, or None for the CPU. `auto` takes one only if it passes a trial."""
    if device == "cpu":
        return None
    if device == "cuda" and (obstacle := obstacle_to_cuda()):
        raise InputError(f"flow.device is cuda, but {obstacle}.")
    if device == "auto" and (obstacle := obstacle_to_solving(schedule)):
        if not obstacle_to_cuda():  # Having no GPU is no news.
            logger.warning("Flow runs on the CPU, because %s.", obstacle)
        return None
    return _open_gpu()


def obstacle_to_solving(schedule: Schedule) -> str | None:
    """Why no GPU here gives the CPU's fields, or None if one does."""
    if obstacle := obstacle_to_cuda():
        return obstacle
    try:
        _compare_with_cpu(_open_gpu(), schedule)
    except Exception as error:  # a driver or compiler can fail in any way; the CPU still works
        return f"the GPU failed its trial ({str(error).strip()})"
    return None


def obstacle_to_cuda() -> str | None:
    """Why no GPU can be used, or None if one can."""
    if find_spec("numba_cuda") is None:
        return "CUDA support is not installed (it is the `cuda` extra)"
    try:
        if not numba.config.ENABLE_CUDASIM:  # type: ignore[attr-defined]
            ctypes.CDLL("libcuda.so.1")  # asked first, since importing numba.cuda is slow
    except OSError:
        return "no NVIDIA driver is installed"
    from numba import cuda

    return None if cuda.is_available() else "no CUDA device is visible"


@cache
def _open_gpu() -> "Gpu":
    from twostream.flow.tvl1.cuda import Gpu

    return Gpu()


def _compare_with_cpu(gpu: "Gpu", schedule: Schedule) -> None:
    # Two pairs, each larger than a block, so that threads and blocks must both share the work.
    texture = cv2.blur(np.random.default_rng(0).integers(0, 256, (48, 56), np.uint8), (3, 3))
    frames = np.stack([texture[t : t + 40, 2 * t : 2 * t + 45] for t in (0, 1, 3)])
    difference = gpu.solve(frames, schedule) - cpu.solve(frames, schedule)
    distance = np.linalg.norm(difference, axis=-1).mean()
    if not distance <= AGREEMENT_PIXELS:
        raise JobError(f"its fields are {distance:.3g} pixels from the CPU's")
