"""The network that a task trains, and the weights that it starts from."""

import torch
from torch import nn

from twostream.errors import InputError
from twostream.models.backbones.base import Backbone
from twostream.models.config import ModelConfig, StreamConfig
from twostream.models.fusions.maps import MapFusion
from twostream.models.stream import Stream, blank_snippets
from twostream.models.two_stream import TwoStreamModel
from twostream.models.weights import Find, initialise
from twostream.storage import locate


def blank_network(name: str, config: ModelConfig, classes: int) -> nn.Module:
    """Called with a batch's inputs, it gives logits [B,classes]."""
    if name != "fused":
        return Stream(name, config.streams[name], classes)
    joint = TwoStreamModel(config, classes).joint
    assert joint is not None
    return joint


def towers_of(network: nn.Module) -> list[nn.Module]:
    """The parts that `layers: head` freezes."""
    if isinstance(network, MapFusion):
        return [network.rgb_below, network.flow_below]
    return [part for part in network.modules() if isinstance(part, Backbone)]


def starting_stream(
    name: str, config: StreamConfig, classes: int, seed: int, find: Find = locate
) -> Stream:
    torch.manual_seed(seed)
    try:
        stream = Stream(name, config, classes).eval()
        with torch.no_grad():
            stream({name: blank_snippets(config)})
    except (RuntimeError, AssertionError) as error:
        cause = str(error).partition("\n")[0].rstrip(".") or "one of its layers refuses"
        raise InputError(
            f"{config.backbone} cannot take model.{name}.size={config.size} with "
            f"length={config.length}: {cause}."
        ) from None
    initialise(stream, find)
    return stream
