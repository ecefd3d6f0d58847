"""Inception-v1 inflated to 3D (Carreira and Zisserman 2017)."""

from collections import OrderedDict
from typing import cast

from torch import Tensor, nn
from torchvision.models import GoogLeNet, GoogLeNet_Weights

from twostream.models.backbones.adaptation import load_adapted
from twostream.models.backbones.base import Backbone
from twostream.models.convolution import Conv3d


class InflatedInception(Backbone):
    takes_clips = True
    mean = std = (0.5, 0.5, 0.5)
    width = token_width = 1024

    def __init__(self, channels: int) -> None:
        super().__init__()
        image_network = GoogLeNet(aux_logits=False, init_weights=False)
        image_network.conv1.conv.in_channels = channels
        layers = list(image_network.named_children())
        self.trunk = nn.Sequential(
            OrderedDict(
                (name, _inflate(layer, pools_time=name not in ("maxpool1", "maxpool2")))
                for name, layer in layers[: list(dict(layers)).index("avgpool")]
            )
        )
        self.neck = nn.Sequential(nn.AdaptiveAvgPool3d(1), nn.Flatten())

    def load_pretrained(self) -> None:
        weights = GoogLeNet_Weights.IMAGENET1K_V1.get_state_dict(weights_only=True)
        load_adapted(self.trunk, weights, self.takes_flow)

    def own_names(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        return {f"trunk.{name}": tensor for name, tensor in weights.items()}


def _inflate(layer: nn.Module, pools_time: bool) -> nn.Module:
    """The same layer with a time axis as deep as it is high."""
    match layer:
        case nn.Conv2d():
            size, stride, padding = layer.kernel_size[0], layer.stride[0], layer.padding[0]
            return Conv3d(layer.in_channels, layer.out_channels, size, stride, padding, bias=False)
        case nn.BatchNorm2d():
            return nn.BatchNorm3d(layer.num_features, eps=layer.eps)
        case nn.MaxPool2d():
            size, stride, padding = (
                cast(int, value) for value in (layer.kernel_size, layer.stride, layer.padding)
            )
            depth, step, margin = (size, stride, padding) if pools_time else (1, 1, 0)
            return nn.MaxPool3d(
                (depth, size, size),
                (step, stride, stride),
                (margin, padding, padding),
                ceil_mode=True,
            )
    for name, child in layer.named_children():
        setattr(layer, name, _inflate(child, pools_time))
    return layer
