"""The methods that need no compiler and no weights. Each maps two frames to a field [H,W,2]."""

import math
from itertools import product

import cv2
import numpy as np

_DIS_MIN_SIDE = 16  # OpenCV refuses, or crashes on, frames with no room for two patches
_BROX_SHRINK, _BROX_MIN_SIDE, _BROX_WARPS = 0.75, 8, 2
_BLOCK_RADIUS, _BLOCK_SIDE = 2, 5
_BLOCK_VECTORS = sorted(
    product(range(-_BLOCK_RADIUS, _BLOCK_RADIUS + 1), repeat=2), key=lambda v: math.hypot(*v)
)


def farneback(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Farnebäck 2003, with the settings in common use."""
    field = np.zeros((*first.shape, 2), np.float32)
    return cv2.calcOpticalFlowFarneback(
        first, second, field,
        pyr_scale=0.5, levels=3, winsize=15, iterations=3, poly_n=5, poly_sigma=1.2, flags=0,
    )  # fmt: skip


def dis(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Dense inverse search (Kroeger et al. 2016), at OpenCV's medium preset."""
    height, width = first.shape
    first, second = (pad_to(frame, _DIS_MIN_SIDE, _DIS_MIN_SIDE) for frame in (first, second))
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    return search.calc(first, second, np.empty(0, np.float32))[:height, :width]


def brox(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The energy of Brox et al. 2004, minimised coarse to fine by OpenCV's refinement."""
    height, width = first.shape
    pyramid = [[pad_to(frame, _BROX_MIN_SIDE, _BROX_MIN_SIDE) for frame in (first, second)]]
    while min(pyramid[-1][0].shape) * _BROX_SHRINK >= _BROX_MIN_SIDE:
        pyramid.append([_shrink(frame) for frame in pyramid[-1]])
    refinement = cv2.VariationalRefinement.create()
    # The defaults suit a field that is nearly right, and fall short on one that starts at zero.
    refinement.setFixedPointIterations(3)
    refinement.setSorIterations(20)
    refinement.setOmega(1.9)
    field: np.ndarray = np.zeros((*pyramid[-1][0].shape, 2), np.float32)
    for first, second in reversed(pyramid):
        size = first.shape[::-1]
        field = cv2.resize(field, size) * np.divide(size, field.shape[1::-1], dtype=np.float32)
        for _ in range(_BROX_WARPS):
            field = cv2.medianBlur(refinement.calc(first, second, field), 5)
    return field[:height, :width]


def match_blocks(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The whole-pixel vector with the least squared colour difference over a window.

    The frames wrap around at their edges, and the shortest vector wins a tie.
    """
    height, width = first.shape[:2]
    rim = _BLOCK_SIDE // 2
    here, there = _wrapped(first, rim), _wrapped(second, rim + _BLOCK_RADIUS)
    least = np.full((height, width), np.inf, np.float32)
    field = np.zeros((height, width, 2), np.float32)
    for x, y in _BLOCK_VECTORS:
        moved = there[:, _BLOCK_RADIUS + y :, _BLOCK_RADIUS + x :]
        error = np.square(moved[:, : here.shape[1], : here.shape[2]] - here).sum(axis=0)
        cost = cv2.boxFilter(error, -1, (_BLOCK_SIDE,) * 2, normalize=False)[rim:-rim, rim:-rim]
        field[cost < least] = x, y
        np.minimum(least, cost, out=least)
    return field


def pad_to(frame: np.ndarray, height: int, width: int) -> np.ndarray:
    """A frame of at least this size, made by repeating its last row and column."""
    below, right = max(height - frame.shape[0], 0), max(width - frame.shape[1], 0)
    return cv2.copyMakeBorder(frame, 0, below, 0, right, cv2.BORDER_REPLICATE)


def _shrink(frame: np.ndarray) -> np.ndarray:
    smooth = cv2.GaussianBlur(frame, (3, 3), 0.6)
    return cv2.resize(smooth, None, fx=_BROX_SHRINK, fy=_BROX_SHRINK)


def _wrapped(frame: np.ndarray, rim: int) -> np.ndarray:
    """[channels, H+2 rim, W+2 rim] in float32, which holds a window's sum of squares exactly."""
    channels = np.atleast_3d(frame).transpose(2, 0, 1).astype(np.float32, order="C")
    return np.pad(channels, ((0, 0), (rim, rim), (rim, rim)), "wrap")
