"""A clip that is in no store: only the rows that the views need, made as extraction makes them."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from twostream.extraction.fields import encode_fields
from twostream.flow.estimator import Estimator
from twostream.models.config import ModelConfig
from twostream.sampling.clip import Clip, rows_needed
from twostream.sampling.timing import Timing
from twostream.sampling.views import View
from twostream.store import codec
from twostream.store.layers import Source

Blobs = dict[tuple[Source, int], bytes]  # frames and fields in their stored form, by layer and row


def computed_clip(
    config: ModelConfig,
    views: Sequence[View],
    timing: Timing,
    get_frames: Callable[[list[int]], Mapping[int, np.ndarray]],
    estimator: Estimator | None,
    blobs: Blobs | None = None,
) -> Clip:
    """Rows that are already in `blobs` are not computed again, and the new ones are added to it."""
    rows_made = {} if blobs is None else blobs
    needed = rows_needed(config.inputs.values(), views, timing)
    frames = get_frames(frames_needed(config, views, timing))

    def encode(place: tuple[Source, int]) -> bytes:
        source, row = place
        if source == "frames":
            return codec.encode_frame(frames[row], optimise=False)
        assert estimator is not None
        pair = np.stack([frames[row], frames[timing.field_end(row)]])
        return encode_fields(pair, estimator, source)[0]

    places = list({(source, row) for source in needed for row in needed[source]} - set(rows_made))
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        rows_made.update(zip(places, pool.map(encode, places), strict=True))
    height = len(next(iter(frames.values())))
    return Clip(timing, height, lambda source, rows: [rows_made[source, row] for row in rows])


def frames_needed(config: ModelConfig, views: Sequence[View], timing: Timing) -> list[int]:
    """The rising positions of the frames that the views show, or need for their flow."""
    needed = rows_needed(config.inputs.values(), views, timing)
    fields = needed["forward"] | needed["backward"]
    return sorted(needed["frames"] | fields | set(map(timing.field_end, fields)))
