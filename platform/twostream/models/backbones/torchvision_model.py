"""torchvision's video models."""

from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.models import get_model, get_model_weights

from twostream.models.backbones.adaptation import load_adapted
from twostream.models.backbones.base import Backbone, with_parameters
from twostream.models.backbones.video import VideoBackbone
from twostream.models.convolution import Conv3d


class TorchvisionBackbone(VideoBackbone):
    classifier = "head"

    def __init__(self, name: str, architecture: dict[str, Any], channels: int) -> None:
        super().__init__()
        self._published = get_model_weights(name)[architecture["revision"]]
        self.mean, self.std = architecture["mean"], architecture["std"]
        self.net: Any = get_model(name)
        classifier_weight = next(getattr(self.net, self.classifier).parameters())
        self.width = self.token_width = self.step_width = classifier_weight.shape[1]
        delattr(self.net, self.classifier)
        convolutions = [each for each in self.net.modules() if isinstance(each, nn.Conv3d)]
        for convolution in convolutions:
            convolution.__class__ = Conv3d  # Ours has the right gradients on a CPU.
        first = convolutions[0]
        first.in_channels, first.weight = channels, nn.Parameter(first.weight[:, :channels].clone())

    def load_pretrained(self) -> None:
        load_adapted(self.net, self._published.get_state_dict(weights_only=True), self.takes_flow)

    def own_names(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        return {f"net.{name}": tensor for name, tensor in weights.items()}


class VideoResNet(TorchvisionBackbone):
    classifier = "fc"

    def features(self, images: Tensor) -> Tensor:
        return nn.Sequential(self.net.stem, *self.blocks())(images)

    def blocks(self) -> list[nn.Module]:
        return [self.net.layer1, self.net.layer2, self.net.layer3, self.net.layer4]


class S3d(TorchvisionBackbone):
    classifier = "classifier"

    def features(self, images: Tensor) -> Tensor:
        return self.net.features(images)

    def summary(self, features: Tensor) -> Tensor:
        """S3D averages overlapping pairs of time steps, so the first and last count half."""
        return F.avg_pool1d(features.mean((3, 4)), 2, stride=1).mean(2)

    def blocks(self) -> list[nn.Module]:
        return with_parameters(self.net.features)


class Swin3d(TorchvisionBackbone):
    def features(self, images: Tensor) -> Tensor:
        return self.net.norm(self.net.features(self.net.patch_embed(images))).movedim(-1, 1)

    def blocks(self) -> list[nn.Module]:
        """The transformer blocks, and the layers that merge patches between their stages."""
        stages = (each if isinstance(each, nn.Sequential) else [each] for each in self.net.features)
        return [block for stage in stages for block in stage]


class MViT(TorchvisionBackbone):
    """Its features are a class token and then 8 x 7 x 7 patches, [N,393,token_width]."""

    def features(self, images: Tensor) -> Tensor:
        encoding = self.net.pos_encoding
        tokens = encoding(self.net.conv_proj(images).flatten(2).mT)
        shape = (encoding.temporal_size, *encoding.spatial_size)
        for block in self.net.blocks:
            tokens, shape = block(tokens, shape)
        return self.net.norm(tokens)

    def summary(self, features: Tensor) -> Tensor:
        return features[:, 0]

    def tokens(self, features: Tensor) -> Tensor:
        return features

    def volume(self, features: Tensor) -> Tensor:
        return features[:, 1:].mT.unflatten(2, (-1, 7, 7))

    def blocks(self) -> list[nn.Module]:
        return list(self.net.blocks)


def torchvision_backbone(name: str, architecture: dict[str, Any], channels: int) -> Backbone:
    families = {"s3d": S3d, "swin3d": Swin3d, "mvit": MViT}
    return families.get(name.partition("_")[0], VideoResNet)(name, architecture, channels)
