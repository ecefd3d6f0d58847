"""CNN-M-2048, the tower of Simonyan and Zisserman (2014)."""

from collections import OrderedDict

from torch import Tensor, nn

from twostream.models.backbones.base import ScratchBackbone
from twostream.models.backbones.initialise import initialise_for_relu


class CnnM(ScratchBackbone):
    width, token_width = 2048, 512

    def __init__(self, channels: int, dropout: float, second_norm: bool) -> None:
        super().__init__()
        self.trunk = nn.Sequential(
            OrderedDict(
                conv1=nn.Conv2d(channels, 96, 7, stride=2),
                relu1=nn.ReLU(),
                norm1=_local_norm(),
                pool1=_pool(),
                conv2=nn.Conv2d(96, 256, 5, stride=2, padding=1),
                relu2=nn.ReLU(),
                norm2=_local_norm() if second_norm else nn.Identity(),
                pool2=_pool(),
                conv3=nn.Conv2d(256, 512, 3, padding=1),
                relu3=nn.ReLU(),
                conv4=nn.Conv2d(512, 512, 3, padding=1),
                relu4=nn.ReLU(),
                conv5=nn.Conv2d(512, 512, 3, padding=1),
                relu5=nn.ReLU(),
            )
        )
        self.neck = nn.Sequential(
            OrderedDict(
                pool5=_pool(),
                fit=nn.AdaptiveAvgPool2d(6),  # changes nothing at 224 pixels
                flatten=nn.Flatten(),
                fc6=nn.Linear(512 * 6 * 6, 4096),
                relu6=nn.ReLU(),
                drop6=nn.Dropout(dropout),
                fc7=nn.Linear(4096, self.width),
                relu7=nn.ReLU(),
            )
        )
        initialise_for_relu(self)

    def own_names(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """A file names the layers as the paper does: conv1 to conv5, fc6 and fc7."""
        return {
            f"{'neck' if name.startswith('fc') else 'trunk'}.{name}": tensor
            for name, tensor in weights.items()
        }


def _pool() -> nn.Module:
    return nn.MaxPool2d(3, stride=2, ceil_mode=True)


def _local_norm() -> nn.Module:
    return nn.LocalResponseNorm(5, alpha=5e-4, beta=0.75, k=2)
