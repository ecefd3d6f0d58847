"""From frames to stored fields: the step that extraction and prediction share."""

import numpy as np

from twostream.flow.estimator import Estimator
from twostream.store import codec
from twostream.store.layers import Direction
from twostream.video.errors import VideoError


def encode_fields(frames: np.ndarray, estimator: Estimator, direction: Direction) -> list[bytes]:
    """The stored form of the T-1 fields between frames [T,H,W,3], at the size solved."""
    order = 1 if direction == "forward" else -1
    fields = estimator.compact_fields(frames[::order])[::order]
    reduction = estimator.reduction(*frames.shape[1:3])
    return [codec.encode_field(field, reduction) for field in fields]


def require_two_frames(count: int) -> None:
    if count < 2:
        raise VideoError(f"It has {count} frame{'s' * (count != 1)}, and a video needs at least 2.")
