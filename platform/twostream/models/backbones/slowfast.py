"""SlowFast 4x16 on ResNet-50 (Feichtenhofer et al. 2019)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from twostream.models.backbones.base import ScratchBackbone
from twostream.models.backbones.checkpointing import recompute_in_backward
from twostream.models.convolution import Conv3d

_BLOCKS = (3, 4, 6, 3)
_SLOW_DEPTHS = (1, 1, 3, 3)  # temporal kernel of each stage
_SPEED = 8  # the fast path sees this many frames for each of the slow path's
_THINNING = 8  # and has this many times fewer channels


class SlowFast(ScratchBackbone):
    takes_clips = True
    mean, std = (0.45,) * 3, (0.225,) * 3
    width = token_width = 2048 + 2048 // _THINNING

    def __init__(self, channels: int) -> None:
        super().__init__()
        slow, fast = 64, 64 // _THINNING
        self.slow = nn.ModuleList([_stem(channels, slow, depth=1)])
        self.fast = nn.ModuleList([_stem(channels, fast, depth=5)])
        self.lateral = nn.ModuleList()
        for number, (blocks, depth) in enumerate(zip(_BLOCKS, _SLOW_DEPTHS, strict=True)):
            self.lateral.append(_unit(fast, 2 * fast, (5, 1, 1), (_SPEED, 1, 1)))
            width, stride = 256 * 2**number, 2 if number else 1
            self.slow.append(_stage(slow + 2 * fast, width, blocks, depth, stride))
            self.fast.append(_stage(fast, width // _THINNING, blocks, 3, stride))
            slow, fast = width, width // _THINNING
        self.neck = nn.Sequential(nn.AdaptiveAvgPool3d(1), nn.Flatten())

    def features(self, images: Tensor) -> Tensor:
        slow, fast = self.slow[0](images[:, :, ::_SPEED]), self.fast[0](images)
        for number, lateral in enumerate(self.lateral, start=1):
            slow = self.slow[number](torch.cat([slow, lateral(fast)], dim=1))
            fast = self.fast[number](fast)
        return torch.cat([slow, F.adaptive_avg_pool3d(fast.float(), slow.shape[2:])], dim=1)

    def blocks(self) -> list[nn.Module]:
        """Each stage of both paths, with the lateral connection that feeds it."""
        stages = zip(self.slow[1:], self.fast[1:], self.lateral, strict=True)
        return [nn.ModuleList(stage) for stage in [(self.slow[0], self.fast[0]), *stages]]

    def use_gradient_checkpointing(self) -> None:
        for stage in (*self.slow, *self.fast):
            recompute_in_backward(stage)


class _Bottleneck(nn.Module):
    def __init__(self, channels: int, width: int, depth: int, stride: int) -> None:
        super().__init__()
        inner, strides = width // 4, (1, stride, stride)
        self.branch = nn.Sequential(
            _unit(channels, inner, (depth, 1, 1)),
            _unit(inner, inner, (1, 3, 3), strides),
            _unit(inner, width, (1, 1, 1))[:-1],
        )
        reshapes = channels != width or stride != 1
        self.skip = _unit(channels, width, (1, 1, 1), strides)[:-1] if reshapes else nn.Identity()

    def forward(self, features: Tensor) -> Tensor:
        return F.relu(self.branch(features) + self.skip(features))


def _unit(
    channels: int,
    width: int,
    kernel: tuple[int, int, int],
    stride: tuple[int, int, int] = (1, 1, 1),
) -> nn.Sequential:
    padding = (kernel[0] // 2, kernel[1] // 2, kernel[2] // 2)
    convolution = Conv3d(channels, width, kernel, stride, padding, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm3d(width), nn.ReLU())


def _stem(channels: int, width: int, depth: int) -> nn.Module:
    pool = nn.MaxPool3d((1, 3, 3), (1, 2, 2), (0, 1, 1))
    return nn.Sequential(_unit(channels, width, (depth, 7, 7), (1, 2, 2)), pool)


def _stage(channels: int, width: int, blocks: int, depth: int, stride: int) -> nn.Module:
    rest = (_Bottleneck(width, width, depth, 1) for _ in range(blocks - 1))
    return nn.Sequential(_Bottleneck(channels, width, depth, stride), *rest)
