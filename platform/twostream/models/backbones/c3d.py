"""C3D (Tran et al. 2015)."""

from torch import nn

from twostream.models.backbones.base import ScratchBackbone
from twostream.models.backbones.initialise import initialise_for_relu
from twostream.models.convolution import Conv3d

_GROUPS = ((64,), (128,), (256, 256), (512, 512), (512, 512))


class C3d(ScratchBackbone):
    takes_clips = True
    width, token_width = 4096, 512

    def __init__(self, channels: int, dropout: float) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for number, group in enumerate(_GROUPS):
            if number:
                layers.append(nn.MaxPool3d((1, 2, 2) if number == 1 else 2, ceil_mode=True))
            for width in group:
                layers += [Conv3d(channels, width, 3, padding=1), nn.ReLU()]
                channels = width
        self.trunk = nn.Sequential(*layers)
        self.neck = nn.Sequential(
            nn.MaxPool3d(2, padding=(0, 1, 1), ceil_mode=True),
            nn.AdaptiveMaxPool3d((1, 4, 4)),  # changes nothing at 16 x 112 x 112
            nn.Flatten(),
            nn.Linear(512 * 4 * 4, self.width),
            nn.ReLU(),
            nn.Dropout(dropout),
            nn.Linear(self.width, self.width),
            nn.ReLU(),
        )
        initialise_for_relu(self)
