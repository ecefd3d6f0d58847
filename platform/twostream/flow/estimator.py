"""Frames in, fields out: the one way to call every flow method."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import get_args

import cv2
import numpy as np
from numpy.typing import ArrayLike
from pydantic import ValidationError

from twostream.errors import InputError
from twostream.flow import classical
from twostream.flow.config import Device, FlowConfig, Method
from twostream.flow.scaling import MIN_SIDE_TO_HALVE, enlarge, halve

Solve = Callable[[np.ndarray], np.ndarray]  # from a clip's frames to its fields

_EXPECTED = "Frames must be uint8, either grey [T,H,W] or RGB [T,H,W,3], with T of 2 or more"


@dataclass(frozen=True)
class Estimator:
    """Turns uint8 frames [T,H,W] or RGB [T,H,W,3] into float32 fields [T-1,H,W,2].

    A field depends only on its two frames. Several threads can call one estimator at once.
    """

    solve: Solve
    batch_pairs: int = 8  # how many pairs to hand over at once
    sees_colour: bool = False
    solve_halved: Solve | None = None  # if given, it gets frames that are large enough to halve

    def __call__(self, frames: ArrayLike) -> np.ndarray:
        clip = _checked(frames)
        return enlarge(self.compact_fields(clip), clip.shape[1:3])

    def compact_fields(self, frames: ArrayLike) -> np.ndarray:
        """The fields [T-1,h,w,2] at the size they were solved at, in the whole frames' pixels."""
        clip = _checked(frames)
        if clip.ndim == 4 and not self.sees_colour:
            clip = _grey(clip)
        if self.solve_halved is None or self.reduction(*clip.shape[1:3]) == 1:
            return self.solve(clip)
        fields = self.solve_halved(halve(clip))
        fields *= 2
        return fields

    def reduction(self, height: int, width: int) -> int:
        """How many times smaller than such frames their compact fields are."""
        return 2 if self.solve_halved and min(height, width) >= MIN_SIDE_TO_HALVE else 1


def compute_flow(
    frames: ArrayLike,
    method: Method = "tvl1",
    device: Device = "auto",
    *,
    weights: str | os.PathLike[str] | None = None,
) -> np.ndarray:
    """The flow from each frame to the next, in pixels, with x to the right and y down.

    uint8 frames [T,H,W] or RGB [T,H,W,3] give float32 fields [T-1,H,W,2].
    `weights` names a file for the method `raft`.
    """
    clip = _checked(frames)
    for name, value, choices in (("method", method, Method), ("device", device, Device)):
        if value not in get_args(choices):
            listed = ", ".join(get_args(choices))
            raise InputError(f"The flow {name} must be one of {listed}, not {value!r}.")
    try:
        file = None if weights is None else os.fspath(weights)
        config = FlowConfig(method=method, device=device, weights=file)
    except ValidationError as error:
        raise InputError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None
    return open_estimator(config)(clip)


def open_estimator(config: FlowConfig) -> Estimator:
    """The estimator that `config` describes. It leaves OpenCV on one thread in this process."""
    cv2.setNumThreads(1)
    match config.method:
        case "farneback":
            return Estimator(_pair_by_pair(classical.farneback))
        case "dis":
            return Estimator(_pair_by_pair(classical.dis))
        case "brox":
            return Estimator(_pair_by_pair(classical.brox))
        case "block":
            return Estimator(_pair_by_pair(classical.match_blocks), sees_colour=True)
        case "raft":
            from twostream.flow.raft import Raft

            return Estimator(_pair_by_pair(Raft(config)), sees_colour=True)
        case "tvl1" | "tvl1-fast" | "tvl1-fine" | "tvl1-classic":
            return _open_tvl1(config)


def _open_tvl1(config: FlowConfig) -> Estimator:
    from twostream.flow.tvl1 import cpu
    from twostream.flow.tvl1.devices import choose_gpu
    from twostream.flow.tvl1.schedules import SCHEDULES

    gpu = choose_gpu(config.device, SCHEDULES[config.method])
    solve, batch_pairs = (gpu.solve, gpu.batch_pairs) if gpu else (cpu.solve, Estimator.batch_pairs)
    own, default = (partial(solve, schedule=SCHEDULES[name]) for name in (config.method, "tvl1"))
    if config.method == "tvl1-fast":
        return Estimator(default, batch_pairs, solve_halved=own)
    return Estimator(own, batch_pairs)


def _pair_by_pair(solve_pair: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Solve:
    def solve(frames: np.ndarray) -> np.ndarray:
        frames = np.ascontiguousarray(frames)
        fields = np.zeros((len(frames) - 1, *frames.shape[1:3], 2), np.float32)
        for t, field in enumerate(fields):
            # Farnebäck's method and RAFT would find motion in a repeated frame.
            if not np.array_equal(frames[t], frames[t + 1]):
                field[:] = solve_pair(frames[t], frames[t + 1])
        return fields

    return solve


def _grey(clip: np.ndarray) -> np.ndarray:
    grey = np.empty(clip.shape[:3], np.uint8)
    for frame, target in zip(clip, grey, strict=True):
        cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY, target)
    return grey


def _checked(frames: ArrayLike) -> np.ndarray:
    try:
        clip = np.asarray(frames)
    except ValueError:
        raise InputError(f"{_EXPECTED}, but these differ in size.") from None
    # Three columns are far more likely one RGB image than a grey clip.
    is_grey = clip.ndim == 3 and clip.shape[2] != 3
    is_rgb = clip.ndim == 4 and clip.shape[3] == 3
    if clip.dtype != np.uint8 or not (is_grey or is_rgb) or len(clip) < 2 or clip.size == 0:
        raise InputError(f"{_EXPECTED}, not {clip.dtype} {list(clip.shape)}.")
    return clip
