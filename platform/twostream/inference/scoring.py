"""A model's opinion of one clip. Evaluation, the feature cache and prediction all come here."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from twostream.models.config import ModelConfig
from twostream.models.features import Features, Inputs
from twostream.models.two_stream import TwoStreamModel
from twostream.sampling.clip import Clip
from twostream.sampling.snippets import sample, values
from twostream.sampling.views import View

_PIXELS_A_PASS = 160 * 224**2  # bounds memory however many views there are


def input_chunks(
    config: ModelConfig, clip: Clip, views: Sequence[View], device: torch.device
) -> Iterator[dict[str, Tensor]]:
    """The model's inputs, for a few whole views at a time."""
    inputs, group = config.inputs, config.snippets_per_view
    pixels = group * max(snippet.length * snippet.size**2 for snippet in inputs.values())
    size = group * min(math.ceil(_PIXELS_A_PASS / pixels), 32)
    for start in range(0, len(views), size):
        yield values(sample(clip, inputs, views[start : start + size]), device)


def join_views(chunks: Sequence[Mapping[str, Features]]) -> dict[str, Features]:
    return {
        name: Features(
            *(torch.cat(parts, dim=1) for parts in zip(*(c[name] for c in chunks), strict=True))
        )
        for name in chunks[0]
    }


@torch.no_grad()
def score_clip(
    model: TwoStreamModel,
    clip: Clip,
    views: Sequence[View],
    alter: Callable[[dict[str, Tensor]], Inputs] = lambda inputs: inputs,
) -> dict[str, np.ndarray]:
    """Log probabilities [classes] from each stream and from the fusion, in float32."""
    chunks = input_chunks(model.config, clip, views, next(model.parameters()).device)
    scores = model.decide(join_views([model.encode(alter(inputs)) for inputs in chunks]))
    return {name: each[0].cpu().numpy() for name, each in scores.items()}
