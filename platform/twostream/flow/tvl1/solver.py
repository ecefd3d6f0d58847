"""The solver from top to bottom: build pyramids, then refine the flow from coarse to fine."""

from typing import Any

import numpy as np
from numba.extending import overload

from twostream.flow.tvl1 import classic, quick
from twostream.flow.tvl1.filters import ONE, ZERO, blur, clear, combine, extend, resize
from twostream.flow.tvl1.layout import Frame, Level, Planes, frame_in, level_at, pixel, planes_in
from twostream.flow.tvl1.primal_dual import weigh_edges
from twostream.flow.tvl1.schedules import ClassicSettings, Settings
from twostream.flow.tvl1.team import COMPILER_OPTIONS, barrier, columns, portable, rows

_REFINERS = {Settings: quick.refine, ClassicSettings: classic.refine}


@portable
def solve_clip(
    frames: np.ndarray,  # uint8 [T,H,W]
    fields: np.ndarray,  # float32 [T-1,H,W,2], the result
    workspace: np.ndarray,
    levels: np.ndarray,
    settings: Settings,
) -> None:
    planes, finest = planes_in(workspace), level_at(levels, 0)
    for t in range(frames.shape[0]):
        first, second = frame_in(workspace, t + 1), frame_in(workspace, t)
        for y in rows(finest.height):
            for x in columns(finest.width):
                second.image[pixel(finest, y, x)] = frames[t, y, x]
        barrier()
        _build_pyramid(second, settings, planes, levels)
        if t == 0:
            continue

        for index in range(len(levels) - 1, -1, -1):
            level = level_at(levels, index)
            _start_level(settings, planes, levels, index)
            weigh_edges(first.image, settings.edge_softening, planes, level)
            _refine(first, second, settings, planes, level)

        for flow in (planes.u, planes.v):
            blur(flow, flow, planes.scratch, settings.polish, finest)
        for y in rows(finest.height):
            for x in columns(finest.width):
                fields[t - 1, y, x, 0] = planes.u[pixel(finest, y, x)]
                fields[t - 1, y, x, 1] = planes.v[pixel(finest, y, x)]
        barrier()


@portable
def _build_pyramid(frame: Frame, settings: Settings, planes: Planes, levels: np.ndarray) -> None:
    image, texture = frame
    shading = planes.warped  # free until the first warp
    step = ONE / settings.shrink
    for index in range(len(levels)):
        level = level_at(levels, index)
        if index > 0:
            resize(image, planes.scratch, (step, step), ONE, level_at(levels, index - 1), level)
        blur(image, image, planes.scratch, settings.antialias if index else settings.denoise, level)
        blur(image, shading, planes.scratch, settings.shading, level)
        combine(image, shading, -settings.shading_removed, texture, level)
        extend(texture, level)


@portable
def _start_level(settings: Settings, planes: Planes, levels: np.ndarray, index: int) -> None:
    """Carry the solution down from the coarser level, if there is one."""
    p, level = planes, level_at(levels, index)
    coarser = level_at(levels, min(index + 1, len(levels) - 1))
    steps = (
        np.float32(coarser.width) / np.float32(level.width),
        np.float32(coarser.height) / np.float32(level.height),
    )
    for k, image in enumerate((p.u, p.v, p.dual_ux, p.dual_uy, p.dual_vx, p.dual_vy)):
        gain = ONE / settings.shrink if k < 2 else settings.duals_kept
        if index == len(levels) - 1 or gain == ZERO:
            clear(image, level)
        else:
            resize(image, p.scratch, steps, gain, coarser, level)
    for flow in (p.u, p.v):
        extend(flow, level)


def _refine(first: Frame, second: Frame, settings: Settings, planes: Planes, level: Level) -> None:
    _REFINERS[type(settings)](first, second, settings, planes, level)


@overload(_refine, COMPILER_OPTIONS, strict=False)
def _compile_refine(first: Any, second: Any, settings: Any, planes: Any, level: Any) -> Any:
    """Chosen by type and not by a flag, so that only the refiner in use is compiled."""
    return _REFINERS[settings.instance_class]
