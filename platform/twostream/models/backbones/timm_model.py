"""Any timm model."""

import math
from typing import Any

import timm
from torch import Tensor, nn

from twostream.errors import InputError
from twostream.models.backbones.base import Backbone
from twostream.models.convolution import DenseConv2d


class TimmBackbone(Backbone):
    def __init__(self, name: str, channels: int, size: int, dropout: float) -> None:
        super().__init__()
        about = timm.get_pretrained_cfg(name)
        self._options: dict[str, Any] = {"model_name": name, "num_classes": 0}
        if about and about.fixed_input_size:
            self._options["img_size"] = size
        net: Any = timm.create_model(in_chans=channels, **self._options)
        if name.startswith("vgg"):  # two dense layers, written as convolutions, around a dropout
            neck = net.pre_logits
            neck.fc1, neck.fc2 = map(DenseConv2d.in_place_of, (neck.fc1, neck.fc2))
            neck.drop.p = dropout
        self.net = net
        self.mean, self.std = net.pretrained_cfg["mean"], net.pretrained_cfg["std"]
        self.width, self.token_width = net.head_hidden_size, net.num_features
        self._channels_last = getattr(net, "output_fmt", None) == "NHWC"

    def features(self, images: Tensor) -> Tensor:
        features = self.net.forward_features(images)
        if not isinstance(features, Tensor):
            name = self._options["model_name"]
            raise InputError(f"{name} ends in several feature maps, and a backbone must give one.")
        return features

    def pool(self, features: Tensor) -> Tensor:
        return self.net.forward_head(features)

    def tokens(self, features: Tensor) -> Tensor:
        return features if features.ndim == 3 else super().tokens(self.grid(features))

    def grid(self, features: Tensor) -> Tensor:
        if features.ndim == 3:  # class and register tokens come before the patches
            side = math.isqrt(features.shape[1] - getattr(self.net, "num_prefix_tokens", 0))
            return features[:, -side * side :].mT.unflatten(2, (side, side))
        return features.permute(0, 3, 1, 2) if self._channels_last else features

    def layers(self) -> dict[str, nn.Module]:
        chain: dict[str, nn.Module] = {}
        for name, child in self.net.named_children():
            if isinstance(child, nn.Sequential):
                chain |= {f"{name}.{index}": part for index, part in child.named_children()}
            else:
                chain[name] = child
        return chain

    def pretrained_weights(self) -> dict[str, Tensor]:
        return timm.create_model(pretrained=True, **self._options).state_dict()

    def own_names(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        return {f"net.{name}": tensor for name, tensor in weights.items()}
