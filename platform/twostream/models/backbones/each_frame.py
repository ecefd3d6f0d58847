"""An image network as a video network."""

from torch import Tensor, nn

from twostream.models.backbones.base import Backbone
from twostream.models.backbones.video import VideoBackbone


class EachFrame(VideoBackbone):
    """Passes each frame through an image backbone, and averages its features over time."""

    def __init__(self, image: Backbone, length: int) -> None:
        super().__init__()
        self.image, self.length = image, length
        self.mean, self.std, self.takes_flow = image.mean, image.std, image.takes_flow
        self.width = self.step_width = image.width
        self.token_width = image.token_width

    def features(self, images: Tensor) -> Tensor:
        return self.image.features(images.transpose(1, 2).flatten(0, 1))  # [N*T,...]

    def steps(self, features: Tensor) -> Tensor:
        return self._by_clip(self.image.pool(features))

    def summary(self, features: Tensor) -> Tensor:
        return self.steps(features).mean(1)

    def tokens(self, features: Tensor) -> Tensor:
        return self._by_clip(self.image.tokens(features)).flatten(1, 2)

    def volume(self, features: Tensor) -> Tensor:
        return self._by_clip(self.image.grid(features)).transpose(1, 2)

    def blocks(self) -> list[nn.Module]:
        return self.image.blocks()

    def no_weight_decay(self) -> set[str]:
        return {f"image.{name}" for name in self.image.no_weight_decay()}

    def use_gradient_checkpointing(self) -> None:
        self.image.use_gradient_checkpointing()

    def load_pretrained(self) -> None:
        self.image.load_pretrained()

    def own_names(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        return {f"image.{name}": tensor for name, tensor in self.image.own_names(weights).items()}

    def _by_clip(self, frames: Tensor) -> Tensor:
        return frames.unflatten(0, (-1, self.length))
