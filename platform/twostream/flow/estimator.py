"""Frames in, fields out: the one way to call every flow method."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from twostream.flow.config import Device, FlowConfig, Method


@dataclass(frozen=True)
class Estimator:
    """Turns uint8 frames [T,H,W] or [T,H,W,3] into float32 fields [T-1,H,W,2]."""

    solve: Callable[[np.ndarray], np.ndarray]
    batch_pairs: int = 8

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        if frames.ndim == 4:
            frames = np.stack([cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames])
        return self.solve(frames)


def open_estimator(config: FlowConfig) -> Estimator:
    from twostream.flow import cpu

    return Estimator(cpu.solve)


def compute_flow(
    frames: np.ndarray,
    method: Method = "tvl1",
    device: Device = "auto",
    *,
    weights: str | None = None,
) -> np.ndarray:
    return open_estimator(FlowConfig(method=method, device=device, weights=weights))(frames)
