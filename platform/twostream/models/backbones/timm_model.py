"""Any timm model."""

import math
from collections.abc import Iterable
from typing import Any

import timm
from torch import Tensor, nn

from twostream.errors import InputError, did_you_mean
from twostream.models.backbones.adaptation import load_adapted
from twostream.models.backbones.base import Backbone, with_parameters
from twostream.models.convolution import DenseConv2d


def check_name(name: str, others: Iterable[str]) -> None:
    """Refuse a name that timm does not have, suggesting one of its names or of `others`."""
    if not timm.is_model(name) or ("." in name and name not in timm.list_models(include_tags=True)):
        known = [*others, *timm.list_models(include_tags="." in name)]
        if "/" in name:
            known = [f"transformers:{name}"]
        raise InputError(f"There is no backbone {name!r}{did_you_mean(name, known)}")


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

    def blocks(self) -> list[nn.Module]:
        for name in ("blocks", "stages", "layers", "features"):
            if isinstance(stack := getattr(self.net, name, None), nn.Sequential | nn.ModuleList):
                return with_parameters(stack)
        resnet_stages = [each for name, each in self.net.named_children() if name[:5] == "layer"]
        return resnet_stages or with_parameters(self.net.children())

    def no_weight_decay(self) -> set[str]:
        declared = {f"net.{name}" for name in getattr(self.net, "no_weight_decay", set)()}
        return super().no_weight_decay() | declared & dict(self.named_parameters()).keys()

    def load_pretrained(self) -> None:
        weights = timm.create_model(pretrained=True, **self._options).state_dict()
        load_adapted(self.net, weights, self.takes_flow)

    def own_names(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        return {f"net.{name}": tensor for name, tensor in weights.items()}
