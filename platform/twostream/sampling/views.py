"""Where a sample looks: moments, a crop and a flip, free of any one video's length and size."""

import math
from typing import NamedTuple

import numpy as np

from twostream.sampling.config import AugmentConfig, ViewsConfig

_CENTRE_AND_CORNERS = ((0.5, 0.5), (0.0, 0.0), (1.0, 0.0), (0.0, 1.0), (1.0, 1.0))
_MAX_STRETCH = 4 / 3


class Crop(NamedTuple):
    width: float  # over the frame's short side
    height: float
    x: float  # 0 is flush left, 1 flush right
    y: float

    def slices(self, height: int, width: int) -> tuple[slice, slice]:
        """The rows and columns of a frame of that size."""
        short = min(height, width)
        rows = max(1, round(min(self.height * short, height)))
        columns = max(1, round(min(self.width * short, width)))
        top, left = round(self.y * (height - rows)), round(self.x * (width - columns))
        return slice(top, top + rows), slice(left, left + columns)


class View(NamedTuple):
    """One snippet. Both streams are given the same views."""

    moment: float  # in [0, 1)
    crop: Crop
    flip: bool


def random_views(rng: np.random.Generator, augment: AugmentConfig, segments: int) -> list[View]:
    """A snippet from each of the video's equal segments, all with one crop and flip."""
    low, high = sorted(augment.scale)
    width = rng.uniform(low, high)
    height = rng.uniform(max(low, width / _MAX_STRETCH), min(high, width * _MAX_STRETCH))
    x, y = _CENTRE_AND_CORNERS[rng.integers(5)] if augment.corners else rng.random(2)
    flip = augment.flip and bool(rng.integers(2))
    moments = (np.arange(segments) + rng.random(segments)) / segments
    return [View(float(moment), Crop(width, height, x, y), flip) for moment in moments]


def fixed_views(views: ViewsConfig, group: int = 1) -> list[View]:
    """Evenly spaced views. Each run of `group` snippets spans the video with one crop and flip."""
    if views.crops in (1, 5):
        anchors = list(_CENTRE_AND_CORNERS[: views.crops])
    else:
        anchors = [(along, along) for along in np.linspace(0, 1, views.crops).tolist()]
    side = views.scale or math.inf
    return [
        View((segment + (position + 0.5) / views.positions) / group, Crop(side, side, x, y), flip)
        for position in range(views.positions)
        for x, y in anchors
        for flip in (False, True)[: 1 + views.flip]
        for segment in range(group)
    ]
