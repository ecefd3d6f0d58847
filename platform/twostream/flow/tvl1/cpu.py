"""The solver on one CPU core."""

import math
import threading

import numpy as np
from numba import njit
from numba.core.caching import FunctionCache

from twostream.flow.tvl1.cache import cached
from twostream.flow.tvl1.layout import LINE, plan_levels, workspace_shape
from twostream.flow.tvl1.schedules import Schedule
from twostream.flow.tvl1.solver import solve_clip
from twostream.flow.tvl1.team import COMPILER_OPTIONS

kernel = cached(njit, solve_clip, nogil=True, no_cfunc_wrapper=True, **COMPILER_OPTIONS)
if isinstance(kernel._cache, FunctionCache):
    # Numba would first import everything that it can compile, and SciPy with it. That takes most of
    # the first call's time, and a finished kernel that allocates nothing needs none of it.
    kernel._cache.load_overload = kernel._cache._load_overload  # type: ignore[method-assign]
_this_thread = threading.local()


def solve(frames: np.ndarray, schedule: Schedule) -> np.ndarray:
    """The fields [T-1,H,W,2] of uint8 grey frames [T,H,W]."""
    count, height, width = frames.shape
    frames = np.ascontiguousarray(frames).view()
    frames.flags.writeable = False  # numba would compile again for each kind of array
    levels = plan_levels(height, width, schedule)
    fields = np.empty((count - 1, height, width, 2), np.float32)
    kernel(frames, fields, _workspace(levels), levels, schedule.settings)
    return fields


def _workspace(levels: np.ndarray) -> np.ndarray:
    """This thread's workspace. It is kept, since fresh memory costs as much as solving a pair."""
    if not np.array_equal(getattr(_this_thread, "levels", []), levels):
        shape = workspace_shape(levels)
        memory = np.zeros(math.prod(shape) + LINE, np.float32)
        first_line = -memory.ctypes.data // memory.itemsize % LINE
        _this_thread.workspace = memory[first_line : first_line - LINE].reshape(shape)
        _this_thread.levels = levels
    return _this_thread.workspace
