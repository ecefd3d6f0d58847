"""Hand-made features under a linear classifier: the simplest stream there is."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from twostream.models.backbones.base import ScratchBackbone


class Grid(ScratchBackbone):
    """Each channel's positive and negative parts, averaged onto a 2x2 grid and standardised."""

    mean, std = (0.0,) * 3, (1.0,) * 3

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.token_width, self.width = 2 * channels, 8 * channels
        self.trunk = nn.Sequential()
        self.neck = nn.Sequential(nn.Flatten(), nn.BatchNorm1d(self.width, affine=False))

    def features(self, images: Tensor) -> Tensor:
        return F.adaptive_avg_pool2d(torch.cat([images, -images], dim=1).relu(), 2)

    def layers(self) -> dict[str, nn.Module]:
        return {}
