"""Halving frames before their flow is solved, and enlarging the fields afterwards."""

import cv2
import numpy as np

MIN_SIDE_TO_HALVE = 128  # smaller frames cost little, and have no detail to spare


def halve(frames: np.ndarray) -> np.ndarray:
    """Grey frames [T,H,W] at half the size, as the means of 2x2 pixels.

    An odd last row or column is left out, since any other ratio is many times slower in OpenCV.
    """
    height, width = frames.shape[1] // 2, frames.shape[2] // 2
    halved = np.empty((len(frames), height, width), np.uint8)
    for frame, target in zip(frames[:, : 2 * height, : 2 * width], halved, strict=True):
        cv2.resize(frame, (width, height), target, interpolation=cv2.INTER_AREA)
    return halved


def enlarge(fields: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Fields [n,h,w,2] resampled bilinearly to (height, width). Their vectors keep their length."""
    if fields.shape[1:3] == size:
        return fields
    enlarged = np.empty((len(fields), *size, 2), np.float32)
    for field, target in zip(fields, enlarged, strict=True):
        cv2.resize(field, size[::-1], target)
    return enlarged
