"""What an extraction would cost, from doing a little of it here and storing nothing."""

import os
import random
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Any

import numpy as np

from twostream.datasets.sample import VideoFile
from twostream.extraction.plan import first_piece, plan
from twostream.extraction.rows import encode_rows
from twostream.flow.config import FlowConfig
from twostream.flow.estimator import Estimator, open_estimator
from twostream.storage import Location
from twostream.store.layers import FRAMES, Layer
from twostream.store.migration import stand_in
from twostream.store.reader import Store, is_store
from twostream.video.config import FrameConfig
from twostream.video.decode import probe, read_frames
from twostream.video.errors import VideoError, unreadable_as_video_error
from twostream.video.files import local_video

_PROBED_VIDEOS, _TIMED_VIDEOS, _TIMED_FRAMES = 200, 12, 49


@dataclass(frozen=True)
class Estimate:
    videos: int  # still to compute
    frames: int
    bytes: int
    core_seconds: float
    cores: int

    def summary(self) -> dict[str, Any]:
        return asdict(self) | {"seconds": self.core_seconds / self.cores}

    def __str__(self) -> str:
        here = timedelta(seconds=round(self.core_seconds / self.cores))
        return (
            f"{self.videos:,} videos to compute: about {self.frames:,} frames, "
            f"{self.bytes / 1e6:,.0f} MB and {self.core_seconds / 3600:.2f} core-hours, "
            f"which is {here} on this machine's {self.cores} cores, without a GPU."
        )


def estimate(
    root: Location,
    files: Sequence[VideoFile],
    store_root: Location,
    frames: FrameConfig,
    layers: Sequence[Layer],
    flow: FlowConfig | None,
) -> Estimate:
    """`files` are under `root`, and `flow` computes the flow layers among `layers`."""
    if is_store(store_root):
        store = Store(store_root)
        store.require_frames(frames)
        pieces = plan(store, (_as_known(store, file) for file in files), layers)
    else:
        pieces = [first_piece(file, tuple(layers)) for file in files]
    todo = list({piece.content: piece for piece in pieces}.values())
    sample = random.Random(0).sample(todo, min(len(todo), _PROBED_VIDEOS))
    estimator = _warm_estimator(flow) if flow and todo else None

    lengths, timed = [0] * len(sample), np.zeros(3)  # frames, bytes, seconds
    for number, piece in enumerate(sample):
        with (
            suppress(VideoError),
            unreadable_as_video_error(),
            local_video(root / piece.video) as path,
        ):
            lengths[number] = probe(path, frames).estimated_frames
            if number < _TIMED_VIDEOS:
                began = time.process_time()
                pictures = list(read_frames(path, frames, 0, _TIMED_FRAMES))
                rows = encode_rows(pictures, 0, piece.layers, estimator).values()
                size = sum(len(row) for layer in rows for row in layer)
                timed += len(pictures), size, time.process_time() - began
    frames_left = sum(lengths) * len(todo) / max(len(sample), 1)
    _, size, seconds = timed * frames_left / max(timed[0], 1)
    return Estimate(len(todo), round(frames_left), round(size), float(seconds), os.cpu_count() or 1)


def _as_known(store: Store, file: VideoFile) -> VideoFile:
    """Rows of format 1 that an extraction would adopt count as stored."""
    if store.format == 1 and store.holds(FRAMES, stand_in(file)):
        return file._replace(content=stand_in(file))
    return file


def _warm_estimator(flow: FlowConfig) -> Estimator:
    estimator = open_estimator(flow.model_copy(update={"device": "cpu"}))
    estimator(np.zeros((2, 256, 256, 3), np.uint8))
    return estimator
