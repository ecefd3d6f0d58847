"""Halving frames before their flow is solved, and enlarging the fields afterwards."""

import cv2
import numpy as np

MIN_SIDE_TO_HALVE = 128  # smaller frames cost little, and have no detail to spare


def halve(frames: np.ndarray) -> np.ndarray:
    """Grey frames [T,H,W] at half the size, rounded up."""
    height, width = (-(-side // 2) for side in frames.shape[1:])
    return np.stack([cv2.resize(f, (width, height), interpolation=cv2.INTER_AREA) for f in frames])


def enlarge(fields: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Fields [n,h,w,2] resampled bilinearly to (height, width). Their vectors keep their length."""
    if fields.shape[1:3] == size:
        return fields
    enlarged = np.empty((len(fields), *size, 2), np.float32)
    for field, target in zip(fields, enlarged, strict=True):
        cv2.resize(field, size[::-1], target)
    return enlarged
