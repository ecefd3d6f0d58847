"""The layout of denseflow and MMAction2: a folder a video, with a JPEG for each frame and axis."""

import cv2
import numpy as np


def to_levels(component: np.ndarray, bound: float) -> np.ndarray:
    """Pixels of motion as grey levels: -bound is 0 and +bound is 255."""
    return np.rint((component.clip(-bound, bound) + bound) * (255 / (2 * bound))).astype(np.uint8)


def to_pixels(levels: np.ndarray, bound: float) -> np.ndarray:
    return levels.astype(np.float32) * np.float32(2 * bound / 255) - np.float32(bound)


def encode_component(component: np.ndarray, bound: float) -> bytes:
    return cv2.imencode(".jpg", to_levels(component, bound))[1].tobytes()
