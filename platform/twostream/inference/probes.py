"""Damaged inputs that show what each stream relies on (Sevilla-Lara et al. 2019)."""

from collections.abc import Sequence

import cv2
import numpy as np
from torch import Tensor

from twostream.flow.estimator import Estimator
from twostream.inference.computed_clip import computed_clip
from twostream.inference.config import Probe
from twostream.inference.scoring import encode_clip
from twostream.models.features import Features
from twostream.models.two_stream import TwoStreamModel
from twostream.sampling.clip import Clip
from twostream.sampling.views import View

_COLOUR_MAPS = (
    *(cv2.COLORMAP_JET, cv2.COLORMAP_RAINBOW, cv2.COLORMAP_HSV),
    *(cv2.COLORMAP_TURBO, cv2.COLORMAP_PLASMA, cv2.COLORMAP_TWILIGHT),
)


def encode_probe(
    probe: Probe,
    model: TwoStreamModel,
    clip: Clip,
    views: Sequence[View],
    estimator: Estimator | None,
    rng: np.random.Generator,
) -> dict[str, Features]:
    if probe == "shuffled_fields":

        def shuffle(inputs: dict[str, Tensor]) -> dict[str, Tensor]:
            if "flow" in inputs:  # [B,K,T,C,S,S]
                inputs["flow"] = inputs["flow"][:, :, rng.permutation(inputs["flow"].shape[2])]
            return inputs

        return encode_clip(model, clip, views, shuffle)

    order = np.arange(len(clip.timing.times))
    if probe == "shuffled_frames":  # within stretches as long as a snippet
        stretch = 1 + max(
            snippet.length * snippet.stride for snippet in model.config.inputs.values()
        )
        for start in range(0, len(order), stretch):
            rng.shuffle(order[start : start + stretch])
    colour_map = _COLOUR_MAPS[rng.integers(len(_COLOUR_MAPS))]

    def get_frames(rows: list[int]) -> dict[int, np.ndarray]:
        frames = clip.frames(order[rows].tolist())
        if probe == "recoloured":
            greys = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames)
            frames = [cv2.applyColorMap(grey, colour_map) for grey in greys]
        return dict(zip(rows, frames, strict=True))

    altered = computed_clip(model.config, views, clip.timing, get_frames, estimator)
    return encode_clip(model, altered, views)
