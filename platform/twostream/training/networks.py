"""Building a recipe's networks with their starting weights, to find what is wrong with them."""

import hashlib
from collections.abc import Sequence
from typing import Any

import safetensors.torch
import torch

from twostream.errors import InputError
from twostream.models.config import ModelConfig
from twostream.models.stream import Stream, blank_snippets
from twostream.models.stream_config import StreamConfig
from twostream.models.tensor_files import write_weights
from twostream.models.two_stream import TwoStreamModel
from twostream.models.weights import Find, initialise
from twostream.storage import Location, locate
from twostream.training.hardware import seeded

_ANY_CLASSES = 2


def try_networks(
    candidates: Sequence[ModelConfig], seed: int, find: Find, folder: Location, backbones: Location
) -> dict[str, Any]:
    """Save the streams' starting weights, and pair the streams under each candidate's fusion."""
    streams, files, token_bytes = {}, {}, {}
    for name, config in candidates[0].streams.items():
        streams[name], token_bytes[name] = starting_stream(name, config, seed, find)
        write_weights(folder / f"{name}.safetensors", streams[name].intake.state_dict())
        state = streams[name].backbone.state_dict()
        content = safetensors.torch.save({key: each.contiguous() for key, each in state.items()})
        files[name] = f"{hashlib.sha256(content).hexdigest()[:16]}.safetensors"
        if not (backbones / files[name]).is_file():
            (backbones / files[name]).write_bytes(content)
    with seeded(seed):
        fusions = {each.fusion: TwoStreamModel(each, streams).fusion for each in candidates}
    token_fusions = [name for name, fusion in fusions.items() if fusion and fusion.needs_tokens]
    return {"backbones": files, "token_bytes": token_bytes, "token_fusions": token_fusions}


def starting_stream(
    name: str, config: StreamConfig, seed: int, find: Find = locate
) -> tuple[Stream, int]:
    """The stream, and the bytes that the cached tokens of one view take."""
    try:
        with seeded(seed), torch.no_grad():
            stream = Stream(name, config, _ANY_CLASSES, config.weights == "scratch").eval()
            initialise(stream, find)
            tokens = stream.encode({name: blank_snippets(config)}, with_tokens=True).tokens
    except (RuntimeError, AssertionError) as error:
        cause = str(error).partition("\n")[0].rstrip(".") or "one of its layers refuses"
        raise InputError(
            f"{config.backbone} cannot take model.{name}.size={config.size} with "
            f"length={config.length}: {cause}."
        ) from None
    return stream, tokens.half().nbytes
