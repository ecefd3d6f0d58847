"""Where the solver keeps its images.

A plane is one flat array that holds an image at every level of the pyramid. Each image is ringed
by a halo, so the neighbours of pixel `i` are always `i ± 1` and `i ± stride`, and most steps are
a single loop with no test for the border.
"""

from typing import NamedTuple

import numpy as np

from twostream.flow.tvl1.schedules import Schedule
from twostream.flow.tvl1.team import Plane, plane, portable

HALO = 8  # also how far a pixel looks for a better vector
LINE = 16  # floats in a cache line
_PAGE = 1024  # floats in a memory page


class Level(NamedTuple):
    """One size in the pyramid, and the work to do there."""

    width: int
    height: int
    stride: int
    start: int  # the first row, with its halo
    stop: int  # the end of the last row
    warps: int
    iterations: int
    searches: int
    depth: int  # how many levels are finer


class Frame(NamedTuple):
    image: Plane
    texture: Plane  # what is matched: the image less its shading


class Planes(NamedTuple):
    u: Plane  # the flow, right
    v: Plane  # and down
    dual_ux: Plane  # total variation's dual variable for du/dx
    dual_uy: Plane
    dual_vx: Plane
    dual_vy: Plane
    stiffness: Plane  # total variation's weight; zero in the halo, which cuts the rows apart
    jump: Plane  # from a pixel's index to that of the pixel up and left of where it lands
    past_x: Plane  # how far past that pixel it lands, from 0 to 1
    past_y: Plane
    inside: Plane  # 1 where the flow lands in the second frame; zero elsewhere and in the halo
    slope_x: Plane  # the brightness error is about offset + slope_x u + slope_y v
    slope_y: Plane
    offset: Plane
    inverse_slope: Plane  # 1 / (slope_x² + slope_y²)
    warped: Plane
    scratch: Plane


PLANES = 2 * len(Frame._fields) + len(Planes._fields)


def plan_levels(height: int, width: int, schedule: Schedule) -> np.ndarray:
    """The pyramid as a table with a `Level` in each row, finest first."""
    levels: list[Level] = []
    end, shrink = 0, float(schedule.settings.shrink)
    while not levels or (
        len(levels) < schedule.max_levels and min(height, width) >= schedule.min_side
    ):
        stride = _round_up(width + 2 * HALO, LINE)
        start = end + HALO * stride
        stop = start + height * stride
        effort = schedule.efforts[min(len(levels), len(schedule.efforts) - 1)]
        levels.append(Level(width, height, stride, start, stop, *effort, len(levels)))
        end = stop + HALO * stride
        height, width = round(height * shrink), round(width * shrink)
    return np.array(levels, np.int64)


def workspace_shape(levels: np.ndarray) -> tuple[int, int]:
    """The float32 array that one team works in. It must start as zeros, and can be reused."""
    coarsest = Level(*levels[-1].tolist())
    # A look-up from the bottom of the halo reads one row more, with a weight of zero.
    end = coarsest.stop + (HALO + 1) * coarsest.stride
    # At least a page, in which `total` keeps a value for each CUDA thread. Not whole pages, or the
    # planes would compete for the same cache sets.
    return PLANES, _round_up(end, _PAGE) + 7 * LINE


def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


@portable
def level_at(levels: np.ndarray, index: int) -> Level:
    row = levels[index]
    return Level(row[0], row[1], row[2], row[3], row[4], row[5], row[6], row[7], row[8])


@portable
def pixel(level: Level, y: int, x: int) -> int:
    return level.start + y * level.stride + HALO + x


@portable
def frame_in(workspace: np.ndarray, number: int) -> Frame:
    """Where a frame of a clip is kept. Consecutive frames take turns in two places."""
    return Frame(plane(workspace, number % 2), plane(workspace, 2 + number % 2))


@portable
def planes_in(workspace: np.ndarray) -> Planes:
    w = workspace
    return Planes(
        plane(w, 4), plane(w, 5), plane(w, 6), plane(w, 7), plane(w, 8), plane(w, 9),
        plane(w, 10), plane(w, 11), plane(w, 12), plane(w, 13), plane(w, 14), plane(w, 15),
        plane(w, 16), plane(w, 17), plane(w, 18), plane(w, 19), plane(w, 20),
    )  # fmt: skip
