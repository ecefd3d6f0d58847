"""A clip that is in no store: only the rows that the views need, made as extraction makes them."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from twostream.extraction.fields import encode_fields
from twostream.flow.estimator import Estimator
from twostream.models.config import ModelConfig
from twostream.sampling.clip import Clip
from twostream.sampling.views import View, snippet_rows
from twostream.store import codec
from twostream.store.layers import Source


def computed_clip(
    config: ModelConfig,
    views: Sequence[View],
    num_frames: int,
    get_frames: Callable[[list[int]], Mapping[int, np.ndarray]],
    estimator: Estimator | None,
) -> Clip:
    needed: dict[Source, set[int]] = defaultdict(set)
    for snippet in config.inputs.values():
        for moment in {view.moment for view in views}:
            for source, rows in snippet_rows(snippet, moment, num_frames).items():
                needed[source].update(rows)
    pairs = needed["forward"] | needed["backward"]
    frames = get_frames(sorted(needed["frames"] | pairs | {row + 1 for row in pairs}))

    def encode(place: tuple[Source, int]) -> bytes:
        source, row = place
        if source == "frames":
            return codec.encode_frame(frames[row])
        assert estimator is not None
        return encode_fields(np.stack([frames[row], frames[row + 1]]), estimator, source)[0]

    places = [(source, row) for source, rows in needed.items() for row in rows]
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        blobs = dict(zip(places, pool.map(encode, places), strict=True))
    return Clip(num_frames, lambda source, rows: [blobs[source, row] for row in rows])
