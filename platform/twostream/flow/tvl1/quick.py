"""One level of every schedule but the classic: a fixed amount of work, whatever the frames."""

import numpy as np

from twostream.flow.tvl1.filters import ONE, combine, differentiate, median
from twostream.flow.tvl1.layout import Frame, Level, Planes
from twostream.flow.tvl1.primal_dual import iterate, linearise
from twostream.flow.tvl1.schedules import Settings
from twostream.flow.tvl1.team import portable
from twostream.flow.tvl1.warping import adopt_neighbours, warp

# The five-point derivative, halved: applied to the sum of two frames, it gives their mean slope.
_MEAN_SLOPE = np.float32(8 / 24), np.float32(-1 / 24)


@portable
def refine(first: Frame, second: Frame, settings: Settings, planes: Planes, level: Level) -> None:
    p = planes
    for done in range(level.warps):
        if done < level.searches:
            adopt_neighbours(first.texture, second.texture, settings.patch, p, level)
        warp(second.texture, p, level)
        combine(first.texture, p.warped, ONE, p.scratch, level)
        differentiate(p.scratch, p.slope_x, p.slope_y, _MEAN_SLOPE, level)
        linearise(first.texture, p, level)
        iterate(level.iterations, settings, p, level)
        for flow in (p.u, p.v):
            median(flow, p.scratch, level)
