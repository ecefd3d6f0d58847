"""What a stream needs of a backbone."""

import re
from collections.abc import Iterable

from torch import Tensor, nn

from twostream.errors import InputError
from twostream.models.backbones.checkpointing import recompute_in_backward

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

# How timm, torchvision and transformers name position embeddings and class tokens.
_EMBEDDINGS = re.compile(
    r"(pos|position|time|class)_embed|(cls|class|reg)_token|rel_pos|relative_position|_pos$"
)


class Backbone(nn.Module):
    """A trunk that makes a feature map and a neck that pools it, with no classifier."""

    takes_clips = False  # If true, it takes [N,C,T,H,W], and otherwise [N,T*C,H,W].
    takes_flow = False  # `build_backbone` sets this where the channels are flow, not colours.
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD
    width: int  # of the pooled vector
    token_width: int
    trunk: nn.Module
    neck: nn.Module

    def features(self, images: Tensor) -> Tensor:
        """In a layout of the backbone's own, which `pool`, `tokens` and `grid` read."""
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

    def blocks(self) -> list[nn.Module]:
        """A transformer's blocks or a CNN's stages, from the input to the output.

        Parameters registered before the first are the stem, and those after the last are the top.
        """
        return with_parameters(self.trunk.children())

    def no_weight_decay(self) -> set[str]:
        """The names of the parameters that are position embeddings or class tokens."""
        return {name for name, _ in self.named_parameters() if _EMBEDDINGS.search(name)}

    def use_gradient_checkpointing(self) -> None:
        """Save memory by computing each block's activations again in the backward pass."""
        for block in self.blocks():
            recompute_in_backward(block)

    def load_pretrained(self) -> None:
        """Load the published weights. By default, the constructor's weights are kept."""

    def own_names(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """A weights file's tensors under this network's names."""
        return weights


class ScratchBackbone(Backbone):
    """A network without published weights. Asking for them must not leave it silently random."""

    def load_pretrained(self) -> None:
        raise InputError("no hub has any for this backbone")


def with_parameters(modules: Iterable[nn.Module]) -> list[nn.Module]:
    return [module for module in modules if list(module.parameters())]
