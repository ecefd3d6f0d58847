"""The host's side of the CUDA solver: memory, copies and streams."""

import math
from collections.abc import Callable
from queue import LifoQueue
from typing import Any

import numpy as np
from numba import cuda

from twostream.flow.tvl1.cuda_kernel import BLOCK, kernel
from twostream.flow.tvl1.layout import plan_levels, workspace_shape
from twostream.flow.tvl1.schedules import Schedule

_LANES = 4  # batches in flight, so that one's copies overlap another's kernel
_LANE_MEMORY_SHARE = 1 / 16


class _Buffer:
    """Memory that only grows, since allocating or freeing it stalls every stream."""

    def __init__(self, allocate: Callable[..., Any], dtype: type) -> None:
        self._allocate, self._dtype = allocate, dtype
        self._memory: Any = None

    def shaped(self, *shape: int) -> Any:
        size = math.prod(shape)
        if self._memory is None or self._memory.size < size:
            self._memory = None  # let it go first
            self._memory = self._allocate(size, self._dtype)
        return self._memory[:size].reshape(shape)


class _Lane:
    """A stream and its memory, used by one thread at a time."""

    def __init__(self) -> None:
        self._stream = cuda.stream()
        self._host_frames = _Buffer(cuda.pinned_array, np.uint8)
        self._host_fields = _Buffer(cuda.pinned_array, np.float32)
        self._frames = _Buffer(cuda.device_array, np.uint8)
        self._fields = _Buffer(cuda.device_array, np.float32)
        self._levels = _Buffer(cuda.device_array, np.int64)
        self._workspaces = _Buffer(cuda.device_array, np.float32)

    def solve(
        self, frames: np.ndarray, fields: np.ndarray, levels: np.ndarray, schedule: Schedule
    ) -> None:
        stream, pairs = self._stream, len(fields)
        host_frames = self._host_frames.shaped(*frames.shape)
        host_fields = self._host_fields.shaped(*fields.shape)
        device_frames = self._frames.shaped(*frames.shape)
        device_fields = self._fields.shaped(*fields.shape)
        device_levels = self._levels.shaped(*levels.shape)
        workspaces = self._workspaces.shaped(pairs, *workspace_shape(levels))

        host_frames[:] = frames
        device_levels.copy_to_device(levels, stream=stream)
        device_frames.copy_to_device(host_frames, stream=stream)
        kernel[pairs, BLOCK, stream](
            device_frames, device_fields, workspaces, device_levels, schedule.settings
        )
        device_fields.copy_to_host(host_fields, stream=stream)
        stream.synchronize()
        fields[:] = host_fields


class Gpu:
    """The first visible GPU, which any number of threads can share."""

    batch_pairs = 128  # a block for each multiprocessor of a large GPU

    def __init__(self) -> None:
        self._lane_bytes = cuda.current_context().get_memory_info().total * _LANE_MEMORY_SHARE
        self._lanes: LifoQueue[_Lane] = LifoQueue()
        for _ in range(_LANES):
            self._lanes.put(_Lane())

    def solve(self, frames: np.ndarray, schedule: Schedule) -> np.ndarray:
        """The fields [T-1,H,W,2] of uint8 grey frames [T,H,W]."""
        count, height, width = frames.shape
        levels = plan_levels(height, width, schedule)
        fields = np.empty((count - 1, height, width, 2), np.float32)
        pair_bytes = math.prod(workspace_shape(levels)) * fields.itemsize + fields[0].nbytes
        pairs = max(1, int(min(self.batch_pairs, self._lane_bytes / pair_bytes)))
        lane = self._lanes.get()
        try:
            for t in range(0, len(fields), pairs):
                lane.solve(frames[t : t + pairs + 1], fields[t : t + pairs], levels, schedule)
        finally:
            self._lanes.put(lane)
        return fields
