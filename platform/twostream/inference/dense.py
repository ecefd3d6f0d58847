"""A model's features at every step of a video file, in memory that does not grow with it."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from twostream.events.steps import step_count
from twostream.inference.computed_clip import computed_clip, frames_needed
from twostream.inference.loaded import LoadedModel
from twostream.inference.scoring import embed_views
from twostream.inference.video_input import OpenVideo
from twostream.progress import track
from twostream.sampling.clip import Clip
from twostream.sampling.dense import CHUNK_STEPS, Dense
from twostream.sampling.read_ahead import ahead
from twostream.sampling.timing import Timing
from twostream.sampling.views import View


def dense_features(model: LoadedModel, video: OpenVideo, step: float) -> Iterator[Tensor]:
    """Chunks of features [t,D], RGB and then flow. Step k is centred on (k + 0.5) * `step`."""
    card, config = model.card, model.card.model
    fps = card.fps or len(video.times) / video.seconds
    dense, whole = Dense(step, fps, card.views.scale), Timing.of(video.times, fps, card.flow_step)
    steps = range(step_count(video.seconds, step))

    def chunks() -> Iterator[tuple[Timing, list[View]]]:
        for first in steps[::CHUNK_STEPS]:
            yield dense.views(whole, steps[first:][:CHUNK_STEPS], config.inputs.values())

    # One reading serves all chunks, since some files cannot be entered in the middle.
    is_needed = np.zeros(len(video.times), bool)
    for timing, views in chunks():
        is_needed[frames_needed(config, views, timing)] = True
    wanted = np.flatnonzero(is_needed).tolist()
    upcoming, held = zip(wanted, video.read(wanted), strict=True), dict[int, np.ndarray]()

    def get_frames(rows: list[int]) -> dict[int, np.ndarray]:
        for row in [row for row in held if row < rows[0]]:
            del held[row]
        while rows[-1] not in held:
            held.update([next(upcoming)])
        return held

    def prepare(timing: Timing, views: list[View]) -> tuple[Clip, list[View]]:
        return computed_clip(config, views, timing, get_frames, model.estimator), views

    # One other thread decodes the next chunk while the networks work on this one.
    with track("features", len(steps)) as update, ThreadPoolExecutor(1) as decoder:
        prepared = (decoder.submit(prepare, *chunk) for chunk in chunks())
        for number, future in enumerate(ahead(prepared, 1)):
            clip, views = future.result()
            update(number * CHUNK_STEPS)
            yield torch.cat(list(encode_steps(model, clip, views).values()), dim=1)


def encode_steps(model: LoadedModel, clip: Clip, views: list[View]) -> dict[str, Tensor]:
    """Each stream's features [views,width]."""
    return {name: embed_views(each, clip, views)[0] for name, each in model.encoders.items()}
