"""The heart of TV-L1: minimise |∇u| + |∇v| + λ |brightness error|, with the error linearised."""

import math

import numpy as np

from twostream.flow.tvl1.filters import ONE, ZERO
from twostream.flow.tvl1.layout import Level, Planes, pixel
from twostream.flow.tvl1.schedules import Settings
from twostream.flow.tvl1.team import (
    Plane,
    band_pixels,
    barrier,
    columns,
    distinct_planes,
    forced_inline,
    portable,
    rows,
    span,
    total,
)

_TINY = np.float32(1e-12)  # keeps divisions finite, and squares clear of slow subnormal numbers


@portable
def weigh_edges(image: Plane, softening: np.float32, planes: Planes, level: Level) -> None:
    """Let the flow break more easily where the (extended) image does."""
    for y in rows(level.height):
        for x in columns(level.width):
            i = pixel(level, y, x)
            right, down = image[i + 1] - image[i], image[i + level.stride] - image[i]
            planes.stiffness[i] = ONE / (ONE + softening * math.sqrt(right * right + down * down))
    barrier()


@portable
def linearise(first: Plane, planes: Planes, level: Level) -> None:
    """Expand the brightness error about the current flow, given its slopes and the warped frame."""
    distinct_planes()
    p = planes
    for i in span(level.start, level.stop + level.stride):
        x, y = p.slope_x[i] * p.inside[i], p.slope_y[i] * p.inside[i]
        p.slope_x[i], p.slope_y[i] = x, y
        p.offset[i] = p.warped[i] - first[i] - x * p.u[i] - y * p.v[i]
        p.inverse_slope[i] = ONE / (x * x + y * y + _TINY)
    barrier()


@forced_inline  # so that a caller who ignores the result does not pay for it
def iterate(count: int, settings: Settings, planes: Planes, level: Level) -> np.float32:
    """Run `count` iterations, and return the last one's sum of squared changes to the flow.

    Each iteration trails the one before by a row, so that a band of the image goes through all of
    them while it is in cache. The result is that of one whole iteration after another.
    """
    distinct_planes()
    p, stride, band = planes, level.stride, band_pixels()
    theta = settings.coupling * (ONE + settings.coupling_growth * np.float32(level.depth))
    limit, sigma = settings.data_weight * theta, settings.dual_step / theta
    change = ZERO
    for front in range(level.start, level.stop + count * stride, band):
        for k in range(count):
            start = front - k * stride
            moved = ZERO
            # One row more: the halo's first row and column hang freely from the image's last.
            for i in span(max(start, level.start), min(start + band, level.stop + stride)):
                error = p.offset[i] + p.slope_x[i] * p.u[i] + p.slope_y[i] * p.v[i]
                pull = min(max(-error * p.inverse_slope[i], -limit), limit)
                du = pull * p.slope_x[i] + theta * _divergence(p.dual_ux, p.dual_uy, i, stride)
                dv = pull * p.slope_y[i] + theta * _divergence(p.dual_vx, p.dual_vy, i, stride)
                p.u[i], p.v[i] = p.u[i] + du, p.v[i] + dv
                moved += du * du + (dv * dv + _TINY)
            barrier()
            if k == count - 1:
                change += moved
            start -= stride
            begin, end = max(start, level.start), min(start + band, level.stop)
            if settings.anisotropic:
                for i in span(begin, end):
                    _ascend_axes(p.u, p.dual_ux, p.dual_uy, i, stride, sigma, p.stiffness[i])
                    _ascend_axes(p.v, p.dual_vx, p.dual_vy, i, stride, sigma, p.stiffness[i])
            else:
                for i in span(begin, end):
                    _ascend(p.u, p.dual_ux, p.dual_uy, i, stride, sigma, p.stiffness[i])
                    _ascend(p.v, p.dual_vx, p.dual_vy, i, stride, sigma, p.stiffness[i])
            barrier()
    return total(change, p.scratch)


@portable
def _divergence(dual_x: Plane, dual_y: Plane, i: int, stride: int) -> np.float32:
    return dual_x[i] - dual_x[i - 1] + dual_y[i] - dual_y[i - stride]


@portable
def _ascend(
    flow: Plane,
    dual_x: Plane,
    dual_y: Plane,
    i: int,
    stride: int,
    sigma: np.float32,
    stiffness: np.float32,
) -> None:
    """Chambolle's step, which keeps the dual vector no longer than `stiffness`."""
    right, down = sigma * (flow[i + 1] - flow[i]), sigma * (flow[i + stride] - flow[i])
    shrink = stiffness / (stiffness + math.sqrt(right * right + (down * down + _TINY)))
    dual_x[i], dual_y[i] = (dual_x[i] + right) * shrink, (dual_y[i] + down) * shrink


@portable
def _ascend_axes(
    flow: Plane,
    dual_x: Plane,
    dual_y: Plane,
    i: int,
    stride: int,
    sigma: np.float32,
    stiffness: np.float32,
) -> None:
    """The anisotropic step, which clips each component and so needs no root or division."""
    right, down = sigma * (flow[i + 1] - flow[i]), sigma * (flow[i + stride] - flow[i])
    dual_x[i] = min(max(dual_x[i] + right, -stiffness), stiffness)
    dual_y[i] = min(max(dual_y[i] + down, -stiffness), stiffness)
