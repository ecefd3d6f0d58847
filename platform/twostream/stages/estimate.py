"""What an extraction would cost, from doing a little of it here and storing nothing."""

import os
import random
import time
from dataclasses import asdict, dataclass
from datetime import timedelta
from itertools import islice
from typing import Any

import cv2
import numpy as np

from twostream.extraction.fields import encode_fields
from twostream.extraction.plan import Piece, plan
from twostream.flow.estimator import Estimator, open_estimator
from twostream.stages.job import Job
from twostream.store import codec
from twostream.store.layers import FRAMES
from twostream.store.reader import Store, is_store
from twostream.video.decode import VideoError, probe, read_frames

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


def estimate(job: Job) -> Estimate:
    corpus, cores = job.corpus, os.cpu_count() or 1
    store = Store(corpus.store) if is_store(corpus.store) else None
    if store:
        store.require_frames(corpus.config.frames)
        pieces = plan(store, corpus.catalog.videos, job.layers)
    else:
        pieces = [Piece(v.id, "", 0, tuple(job.layers), v.size, 0) for v in corpus.catalog.videos]
    todo = list({piece.video: piece for piece in pieces}.values())
    sample = random.Random(0).sample(todo, min(len(todo), _PROBED_VIDEOS))
    estimator = _warm_estimator(job) if job.flow_layers and todo else None

    lengths, timed = [], np.zeros(3)  # frames, bytes, seconds
    for number, piece in enumerate(sample):
        try:
            with (corpus.catalog.root / piece.video).local_copy() as path:
                lengths.append(probe(path, corpus.config.frames).estimated_frames)
                if number < _TIMED_VIDEOS:
                    began = time.process_time()
                    frames = np.stack(
                        list(islice(read_frames(path, corpus.config.frames), _TIMED_FRAMES))
                    )
                    size = _stored_size(piece, frames, estimator)
                    timed += len(frames), size, time.process_time() - began
        except VideoError:
            lengths.append(0)
    frames_left = sum(lengths) * len(todo) / max(len(sample), 1)
    _, size, seconds = timed * frames_left / max(timed[0], 1)
    return Estimate(len(todo), round(frames_left), round(size), float(seconds), cores)


def _warm_estimator(job: Job) -> Estimator:
    cv2.setNumThreads(1)
    estimator = open_estimator(job.recipe.flow.model_copy(update={"device": "cpu"}))
    estimator(np.zeros((2, 128, 128, 3), np.uint8))
    return estimator


def _stored_size(piece: Piece, frames: np.ndarray, estimator: Estimator | None) -> int:
    rows: list[bytes] = []
    for layer in piece.layers:
        if layer == FRAMES:
            rows += map(codec.encode_frame, frames)
        elif estimator and len(frames) > 1:
            rows += encode_fields(frames, estimator, layer.direction)
    return sum(map(len, rows))
