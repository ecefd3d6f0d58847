"""Looking up the second frame where the flow points.

Only the look-up itself cannot be vectorised, so it does as little as it can. The arithmetic is
done before it, and a sharpening afterwards makes its bilinear result nearly bicubic.
"""

import numpy as np

from twostream.flow.tvl1.filters import HALF, ONE, ZERO, blur, copy, extend
from twostream.flow.tvl1.layout import HALO, Level, Planes, pixel
from twostream.flow.tvl1.schedules import Taps
from twostream.flow.tvl1.team import Plane, barrier, columns, distinct_planes, portable, rows, span


@portable
def _locate(planes: Planes, level: Level) -> None:
    """Work out where each vector lands. One that leaves the frame is held at its border."""
    distinct_planes()
    p, stride = planes, np.float32(level.stride)
    last_column, last_row = np.float32(level.width - 1), np.float32(level.height - 1)
    for y in rows(level.height):
        for x in columns(level.width):
            i = pixel(level, y, x)
            column, row = np.float32(np.int32(x)), np.float32(y)
            u = min(max(p.u[i], -column), last_column - column)
            v = min(max(p.v[i], -row), last_row - row)
            whole_u, whole_v = floor(u), floor(v)
            p.jump[i] = whole_v * stride + whole_u
            p.past_x[i], p.past_y[i] = u - whole_u, v - whole_v
            p.inside[i] = ONE if max(abs(u - p.u[i]), abs(v - p.v[i])) <= HALF else ZERO
    barrier()


@portable
def floor(value: np.float32) -> np.float32:
    truncated = np.float32(np.int32(value))
    return truncated - ONE if truncated > value else truncated


@portable
def _sample(source: Plane, target: Plane, shift: int, planes: Planes, level: Level) -> None:
    """Read an extended image bilinearly, along the vector of the pixel `shift` further on."""
    for y in rows(level.height):
        for x in columns(level.width):
            i = pixel(level, y, x)
            j = i + int(planes.jump[i + shift])
            k, past_x = j + level.stride, planes.past_x[i + shift]
            above = source[j] + past_x * (source[j + 1] - source[j])
            below = source[k] + past_x * (source[k + 1] - source[k])
            target[i] = above + planes.past_y[i + shift] * (below - above)
    barrier()


@portable
def warp(second: Plane, planes: Planes, level: Level) -> None:
    """Fill `planes.warped` with the second frame as seen along the flow."""
    p, soft, down = planes, planes.scratch, level.stride
    _locate(p, level)
    _sample(second, soft, 0, p, level)
    extend(soft, level)
    for i in span(level.start, level.stop):
        p.warped[i] = (
            soft[i]
            - _blurring(soft[i - 1], soft[i], soft[i + 1], p.past_x[i])
            - _blurring(soft[i - down], soft[i], soft[i + down], p.past_y[i])
        )
    barrier()
    extend(p.warped, level)


@portable
def _blurring(before: np.float32, here: np.float32, after: np.float32, t: np.float32) -> np.float32:
    """The error of linear interpolation `t` past a pixel, to second order."""
    return HALF * t * (ONE - t) * ((before - here) + (after - here))


@portable
def adopt_neighbours(
    first: Plane, second: Plane, patch: Taps, planes: Planes, level: Level
) -> None:
    """Give each pixel the vector from `HALO` pixels away, if that matches its patch better.

    A coarse level smears one object's motion over the next, further than a linearised error can
    pull it back. The right vector is usually a few pixels away, as in PatchMatch.
    """
    p, down = planes, HALO * level.stride
    # The linearisation's planes are free until the next warp.
    old_u, old_v, least, cost = p.slope_x, p.slope_y, p.offset, p.warped
    _locate(p, level)
    for image in (p.jump, p.past_x, p.past_y):
        extend(image, level)
    copy(p.u, old_u, level)
    copy(p.v, old_v, level)
    for shift in (0, HALO, -HALO, down, -down):
        _sample(second, cost, shift, p, level)
        for i in span(level.start, level.stop):
            cost[i] = abs(cost[i] - first[i])
        barrier()
        blur(cost, cost if shift else least, p.scratch, patch, level)
        if shift:
            for i in span(level.start, level.stop):
                if cost[i] < least[i] * p.inside[i]:
                    least[i], p.u[i], p.v[i] = cost[i], old_u[i + shift], old_v[i + shift]
            barrier()
    extend(p.u, level)
    extend(p.v, level)
