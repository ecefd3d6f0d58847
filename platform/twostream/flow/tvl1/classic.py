"""One level of `tvl1-classic`, step for step as in OpenCV's `DualTVL1OpticalFlow`.

Where the motion is hard, TV-L1 magnifies any small difference. So the quicker warp and median of
the other schedules will not do here, and neither will their better handling of the border.
"""

import numpy as np

from twostream.flow.tvl1.filters import ONE, ZERO, copy, differentiate, extend, median_of_three
from twostream.flow.tvl1.layout import HALO, Frame, Level, Planes, pixel
from twostream.flow.tvl1.patch import weigh_patch
from twostream.flow.tvl1.primal_dual import iterate, linearise
from twostream.flow.tvl1.schedules import Settings, Taps
from twostream.flow.tvl1.team import Plane, barrier, columns, forced_inline, portable, rows, span
from twostream.flow.tvl1.warping import floor

_CENTRAL_DIFFERENCE = np.float32(0.5), np.float32(0)
_CUBIC_SLOPE = np.float32(-0.75)
_ROUNDS = 10  # of a median filter and then `level.iterations`
_SETTLED = np.float32(0.01**2)  # one iteration's mean squared change, in pixels²
_OUT_OF_SIGHT = np.float32(3)  # from this far outside the frame, every tap is in the halo


@portable
def refine(first: Frame, second: Frame, settings: Settings, planes: Planes, level: Level) -> None:
    p = planes
    image, along_x, along_y = p.jump, p.past_x, p.past_y  # free, since nothing here is located
    copy(second.texture, image, level)
    differentiate(image, along_x, along_y, _CENTRAL_DIFFERENCE, level)
    for source in (image, along_x, along_y):
        _blacken_halo(source, p, level)
    settled = _SETTLED * np.float32(level.width * level.height)
    for _ in range(level.warps):
        _warp(image, along_x, along_y, p, level)
        linearise(first.texture, p, level)
        for done in range(_ROUNDS * level.iterations):
            if done % level.iterations == 0:
                for flow in (p.u, p.v):
                    exact_median(flow, p.scratch, level)
            if iterate(1, settings, p, level) <= settled:
                break


@portable
def _blacken_halo(image: Plane, planes: Planes, level: Level) -> None:
    for i in span(level.start - HALO * level.stride, level.stop + HALO * level.stride):
        image[i] = image[i] if planes.stiffness[i] > ZERO else ZERO
    barrier()


@portable
def _warp(image: Plane, along_x: Plane, along_y: Plane, planes: Planes, level: Level) -> None:
    """Sample the second frame and its gradient bicubically, at the end of each vector."""
    p = planes
    for y in rows(level.height):
        for x in columns(level.width):
            i = pixel(level, y, x)
            column, across = _cubic_taps(np.float32(x) + p.u[i], level.width)
            row, down = _cubic_taps(np.float32(y) + p.v[i], level.height)
            corner = pixel(level, row, column)
            warped = weigh_patch(image, corner, level.stride, across, down)
            slope_x = weigh_patch(along_x, corner, level.stride, across, down)
            slope_y = weigh_patch(along_y, corner, level.stride, across, down)
            p.warped[i], p.slope_x[i], p.slope_y[i], p.inside[i] = warped, slope_x, slope_y, ONE
    barrier()


@portable
def _cubic_taps(position: np.float32, count: int) -> tuple[int, Taps]:
    """The first of the four pixels around a position, and Keys' weights for them."""
    position = min(max(position, -_OUT_OF_SIGHT), np.float32(count) + _OUT_OF_SIGHT)
    whole = floor(position)
    t = position - whole
    s = ONE - t
    before, after = _CUBIC_SLOPE * t * s * s, _CUBIC_SLOPE * t * t * s
    ease = t * t * (ONE + s + s)
    return int(whole) - 1, (before, ONE - ease - after, ease - before, after)


@portable
def exact_median(image: Plane, scratch: Plane, level: Level) -> None:
    """The true 5x5 median. Once columns and rows are sorted, it is on one of three diagonals."""
    extend(image, level)
    copy(image, scratch, level)
    for i in span(level.start, level.stop):
        a = _sorted_column(scratch, i - 2, level.stride)
        b = _sorted_column(scratch, i - 1, level.stride)
        c = _sorted_column(scratch, i, level.stride)
        d = _sorted_column(scratch, i + 1, level.stride)
        e = _sorted_column(scratch, i + 2, level.stride)
        r0 = _sorted(a[0], b[0], c[0], d[0], e[0])
        r1 = _sorted(a[1], b[1], c[1], d[1], e[1])
        r2 = _sorted(a[2], b[2], c[2], d[2], e[2])
        r3 = _sorted(a[3], b[3], c[3], d[3], e[3])
        r4 = _sorted(a[4], b[4], c[4], d[4], e[4])
        image[i] = median_of_three(
            max(max(r0[3], r1[2]), max(r2[1], r3[0])),
            _sorted(r0[4], r1[3], r2[2], r3[1], r4[0])[2],
            min(min(r1[4], r2[3]), min(r3[2], r4[1])),
        )
    barrier()
    extend(image, level)


@forced_inline
def _sorted_column(image: Plane, i: int, stride: int) -> tuple[np.float32, ...]:
    above, below = i - stride, i + stride
    return _sorted(
        image[above - stride], image[above], image[i], image[below], image[below + stride]
    )


@forced_inline
def _sorted(
    a: np.float32, b: np.float32, c: np.float32, d: np.float32, e: np.float32
) -> tuple[np.float32, ...]:
    """A sorting network, which has no branches and so vectorises."""
    a, b, d, e = min(a, b), max(a, b), min(d, e), max(d, e)
    c, e = min(c, e), max(c, e)
    c, d, b, e = min(c, d), max(c, d), min(b, e), max(b, e)
    a, d = min(a, d), max(a, d)
    a, c, b, d = min(a, c), max(a, c), min(b, d), max(b, d)
    return a, min(b, c), max(b, c), d, e
