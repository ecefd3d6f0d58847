"""Cutting a stream in two at one of its layers."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from twostream.errors import InputError, did_you_mean
from twostream.models.stream import Stream, blank_snippets


class Tower(NamedTuple):
    below: nn.Sequential  # snippets to feature maps [B*K,D,h,w]
    above: nn.Sequential  # feature maps to logits
    map_shape: torch.Size  # [D,h,w]


@torch.no_grad()
def cut(stream: Stream, layer: str | None) -> Tower:
    """The stream's modules, on either side of `layer` or else of the last convolution block."""
    backbone, name = stream.backbone, stream.config.backbone
    if stream.config.head != "linear":
        raise InputError(f"A fusion of feature maps needs model.{stream.name}.head=linear.")
    layers = {} if backbone.takes_clips else backbone.layers()
    stream.eval()
    images = stream.intake(blank_snippets(stream.config).normal_())
    features = backbone.features(images)
    shapes = _output_shapes(layers, images, expected=backbone.pool(features))
    maps = [each for each, shape in shapes.items() if len(shape) == 3]
    trunk_ends = [each for each in maps if shapes[each] == features.shape[1:]]
    if not trunk_ends:
        raise InputError(
            f"Feature maps are fused part-way along a chain of 2D layers, which {name} is not; "
            "use cnn_m, a VGG, a ResNet or a MobileNet, or another model.fusion."
        )
    if layer is None:
        trunk = maps[: maps.index(trunk_ends[-1]) + 1]
        layer = next(each for each in trunk[::-1] if "Pool" not in type(layers[each]).__name__)
    elif layer not in maps:
        hint = did_you_mean(layer, maps).rstrip(".") or f"; it has {', '.join(maps)}."
        raise InputError(f"{name} has no feature map called {layer!r} for model.layer{hint}")
    modules, at = list(layers.values()), list(layers).index(layer) + 1
    below = nn.Sequential(stream.intake, *modules[:at])
    return Tower(below, nn.Sequential(*modules[at:], stream.dropout, stream.head), shapes[layer])


def _output_shapes(
    layers: dict[str, nn.Module], features: Tensor, expected: Tensor
) -> dict[str, torch.Size]:
    """Nothing, unless the layers one after another really are the backbone."""
    shapes = {}
    try:
        for name, module in layers.items():
            features = module(features)
            shapes[name] = features.shape[1:]
    except (RuntimeError, TypeError, ValueError, NotImplementedError):
        return {}
    return shapes if features.shape == expected.shape and features.allclose(expected) else {}
