"""A model's scores for one clip. Evaluation, the feature cache and prediction all come here."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from twostream.models.features import Features, Inputs
from twostream.models.stream import Encoder
from twostream.models.two_stream import TwoStreamModel
from twostream.sampling.clip import Clip
from twostream.sampling.config import FrameInput
from twostream.sampling.snippets import read_snippets, values
from twostream.sampling.views import View

_PIXELS_A_PASS = 160 * 224**2  # bounds memory however many views there are


def input_chunks(
    inputs: Mapping[str, FrameInput],
    clip: Clip,
    views: Sequence[View],
    device: torch.device,
    group: int = 1,
) -> Iterator[dict[str, Tensor]]:
    """The streams' inputs, a few views at a time. Runs of `group` snippets stay together."""
    pixels = group * max(snippet.length * snippet.size**2 for snippet in inputs.values())
    size = group * min(math.ceil(_PIXELS_A_PASS / pixels), 32)
    for start in range(0, len(views), size):
        yield values(read_snippets(clip, inputs, views[start : start + size]), device)


@torch.no_grad()
def embed_views(
    encoder: Encoder, clip: Clip, views: Sequence[View], with_tokens: bool = False
) -> tuple[Tensor, Tensor]:
    """One stream's pooled features [K,width] and tokens [K,P,token_width], on the CPU."""
    device = encoder.intake.mean.device
    chunks = input_chunks({encoder.name: encoder.config.input}, clip, views, device)
    embedded = [encoder.embed(inputs, with_tokens) for inputs in chunks]
    pooled, tokens = (torch.cat(each, 1)[0].cpu() for each in zip(*embedded, strict=True))
    return pooled, tokens


def _join_views(chunks: Sequence[Mapping[str, Features]]) -> dict[str, Features]:
    return {
        name: Features(
            *(torch.cat(each, dim=1) for each in zip(*(c[name] for c in chunks), strict=True))
        )
        for name in chunks[0]
    }


@torch.no_grad()
def encode_clip(
    model: TwoStreamModel,
    clip: Clip,
    views: Sequence[View],
    alter: Callable[[dict[str, Tensor]], Inputs] = lambda inputs: inputs,
) -> dict[str, Features]:
    config, device = model.config, next(model.parameters()).device
    chunks = input_chunks(config.inputs, clip, views, device, config.snippets_per_view)
    return _join_views([model.encode(alter(inputs)) for inputs in chunks])


@torch.no_grad()
def score_encoded(model: TwoStreamModel, encoded: dict[str, Features]) -> dict[str, np.ndarray]:
    """Scores [classes] from each stream and from the fusion."""
    return {name: each[0].cpu().numpy() for name, each in model.decide(encoded).items()}
