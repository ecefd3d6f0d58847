"""Fusions of feature maps (Feichtenhofer, Pinz and Zisserman 2016).

The fused map goes on up the RGB tower. With `towers=2` the flow tower is kept as well, and the two
towers' probabilities are averaged.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from twostream.errors import InputError
from twostream.models.config import ModelConfig
from twostream.models.convolution import Conv3d
from twostream.models.features import Features, Inputs, scores_of
from twostream.models.fusions.towers import cut
from twostream.models.stream import Stream
from twostream.objectives import OBJECTIVES

_START = (0.25, 0.75)  # what RGB and flow each count for before training


class MapFusion(nn.Module):
    def __init__(self, config: ModelConfig, rgb: Stream, flow: Stream) -> None:
        """Takes over the streams' layers."""
        super().__init__()
        self.objective, self.depth = OBJECTIVES[config.objective], config.snippets_per_view
        rgb_tower, flow_tower = cut(rgb, config.layer), cut(flow, config.layer)
        if rgb_tower.map_shape[0] != flow_tower.map_shape[0]:
            raise InputError(
                f"{config.fusion} needs maps of one depth, but RGB's has {rgb_tower.map_shape[0]} "
                f"channels and flow's {flow_tower.map_shape[0]}; change model.layer or a backbone."
            )
        self.map_shape = rgb_tower.map_shape
        self.rgb_below, self.flow_below = rgb_tower.below, flow_tower.below
        self.fused_above: nn.Module = rgb_tower.above
        self.flow_above = flow_tower.above if config.towers == 2 else None

    def join(self, rgb: Tensor, flow: Tensor) -> Tensor:
        """Two volumes [N,D,depth,h,w] to what the layers above take."""
        raise NotImplementedError

    def encode(self, inputs: Inputs) -> dict[str, Features]:
        rgb, flow = self.rgb_below(inputs["rgb"]), self.flow_below(inputs["flow"])  # [B*K,D,h,w]
        aligned = flow
        if flow.shape[2:] != rgb.shape[2:]:
            aligned = F.interpolate(flow, rgb.shape[2:], mode="bilinear")
        # The maximum over time, before the tower's own pooling over space, is 3D max pooling.
        fused = self.join(self._volume(rgb), self._volume(aligned)).amax(2)
        logits = {"fused": self.fused_above(fused)}
        if self.flow_above:
            logits["flow"] = self.flow_above(self._volume(flow).amax(2))
        by_video = inputs["rgb"].shape[0], -1
        return {name: scores_of(each.unflatten(0, by_video)) for name, each in logits.items()}

    def decide(self, encoded: dict[str, Features]) -> Tensor:
        logits = torch.stack([tower.logits.mean(1) for tower in encoded.values()], dim=1).float()
        return self.objective.mix(logits, logits.new_full([len(encoded)], 1 / len(encoded)))

    def forward(self, inputs: Inputs) -> Tensor:
        return self.decide(self.encode(inputs))

    def towers(self) -> list[nn.Module]:
        return [self.rgb_below, self.flow_below]

    def rgb_weight(self) -> None:
        return None

    def _volume(self, maps: Tensor) -> Tensor:
        return maps.unflatten(0, (-1, self.depth)).transpose(1, 2)


class MapSum(MapFusion):
    def join(self, rgb: Tensor, flow: Tensor) -> Tensor:
        return rgb + flow


class MapMax(MapFusion):
    def join(self, rgb: Tensor, flow: Tensor) -> Tensor:
        return torch.maximum(rgb, flow)


class MapConcat(MapFusion):
    def __init__(self, config: ModelConfig, rgb: Stream, flow: Stream) -> None:
        super().__init__(config, rgb, flow)
        _double_first_layer(self.fused_above, self.map_shape)

    def join(self, rgb: Tensor, flow: Tensor) -> Tensor:
        return torch.cat([rgb, flow], dim=1)


class MapConv(MapFusion):
    def __init__(self, config: ModelConfig, rgb: Stream, flow: Stream) -> None:
        super().__init__(config, rgb, flow)
        self.filter = _fusion_filter(self.map_shape[0], 3 if config.over_time == "conv3d" else 1)

    def join(self, rgb: Tensor, flow: Tensor) -> Tensor:
        return self.filter(torch.cat([rgb, flow], dim=1))


class MapBilinear(MapFusion):
    def __init__(self, config: ModelConfig, rgb: Stream, flow: Stream) -> None:
        super().__init__(config, rgb, flow)
        self.fused_above = nn.Linear(self.map_shape[0] ** 2, rgb.head.out_features)

    def join(self, rgb: Tensor, flow: Tensor) -> Tensor:
        outer = (rgb.flatten(2) @ flow.flatten(2).mT).flatten(1).float()  # [N,D*D]
        rooted = outer.sign() * (outer.abs() + 1e-8).sqrt()
        return F.normalize(rooted).unsqueeze(-1)


@torch.no_grad()
def _fusion_filter(channels: int, size: int) -> Conv3d:
    """From 2D channels to D, starting as a weighted sum of the two maps."""
    convolution = Conv3d(2 * channels, channels, size, padding=size // 2)
    for parameter in convolution.parameters():
        parameter.zero_()
    centre = convolution.weight[:, :, size // 2, size // 2, size // 2]
    centre.copy_(torch.cat([share * torch.eye(channels) for share in _START], dim=1))
    return convolution


@torch.no_grad()
def _double_first_layer(above: nn.Module, map_shape: torch.Size) -> None:
    """Make the first layer with weights take both maps."""
    first = next(each for each in above.modules() if isinstance(each, nn.Conv2d | nn.Linear))
    first.weight = nn.Parameter(torch.cat([share * first.weight for share in _START], dim=1))
    try:
        above(torch.zeros(1, 2 * map_shape[0], *map_shape[1:]))
    except RuntimeError:
        raise InputError(
            "map_concat doubles the channels, which the layers after model.layer cannot take; "
            "choose a later layer, or use map_conv."
        ) from None
