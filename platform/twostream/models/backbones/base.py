"""What a stream needs of a backbone."""

from torch import Tensor, nn

from twostream.errors import InputError

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Backbone(nn.Module):
    """A trunk that makes a feature map and a neck that pools it, with no classifier."""

    takes_clips = False  # [N,C,T,H,W]; otherwise time is folded into channels, [N,T*C,H,W]
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD
    width: int  # of the pooled vector
    token_width: int
    trunk: nn.Module
    neck: nn.Module

    def features(self, images: Tensor) -> Tensor:
        return self.trunk(images)

    def pool(self, features: Tensor) -> Tensor:
        """[N,width]"""
        return self.neck(features)

    def tokens(self, features: Tensor) -> Tensor:
        """[N,P,token_width], one for each position."""
        return features.flatten(2).mT

    def grid(self, features: Tensor) -> Tensor:
        """[N,token_width,h,w], laid out as the image is."""
        return features.mean(2) if self.takes_clips else features

    def layers(self) -> dict[str, nn.Module]:
        """The network as a chain, for fusing it part-way with another."""
        return dict(self.trunk.named_children()) | dict(self.neck.named_children())

    def pretrained_weights(self) -> dict[str, Tensor]:
        """ImageNet's, for the 2D, three-channel network, named as in a weights file."""
        raise InputError("no hub has any for this backbone")

    def own_names(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """A weights file's tensors under this network's names."""
        return weights
