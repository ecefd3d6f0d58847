"""The ways to run the solver. After a change, raise the method's version in `config`."""

from typing import NamedTuple

import numpy as np

from twostream.flow.config import Method

Taps = tuple[np.float32, ...]  # a symmetric filter, from its centre outwards


class Effort(NamedTuple):
    """The work at one level of the pyramid."""

    warps: int
    iterations: int  # between one median filter and the next
    searches: int = 0  # how many of the warps start by trying the neighbours' vectors


class Settings(NamedTuple):
    """What the compiled solver is told. Grey values run from 0 to 255."""

    shrink: np.float32  # each level's size over the last
    duals_kept: np.float32  # the share of the dual variables that is passed to the next level
    data_weight: np.float32  # λ
    coupling: np.float32  # θ
    edge_softening: np.float32  # total variation weighs 1 / (1 + this x the image's gradient)
    shading_removed: np.float32  # the share of the local mean that is taken from each image
    denoise: Taps  # smooths a frame
    antialias: Taps  # smooths each smaller copy of it
    shading: Taps  # gives the local mean
    patch: Taps  # the window in which a neighbour's vector must match better
    polish: Taps  # smooths the finished field
    anisotropic: bool = False  # total variation sums |du/dx| and |du/dy|, not |∇u|
    dual_step: np.float32 = np.float32(0.25)  # τ: the largest that converges in practice
    coupling_growth: np.float32 = np.float32(0)  # the share of θ that each coarser level adds


class ClassicSettings(Settings):
    """Settings under which each level is refined as OpenCV does it."""


class Schedule(NamedTuple):
    settings: Settings
    efforts: tuple[Effort, ...]  # finest level first; the last serves all coarser ones
    min_side: int = 7  # so small that a pan by a fifth of the frame is about one pixel
    max_levels: int = 16


def _gaussian(sigma: float) -> Taps:
    bell = np.exp(-0.5 * (np.arange(5) / sigma) ** 2).round(4)
    return tuple((bell / (2 * bell.sum() - 1)).astype(np.float32))


_UNFILTERED: Taps = tuple(np.array([1, 0, 0, 0, 0], np.float32))

_DEFAULT = Settings(
    shrink=np.float32(0.5),
    duals_kept=np.float32(1),
    data_weight=np.float32(0.33),
    coupling=np.float32(0.45),
    edge_softening=np.float32(0.03),
    shading_removed=np.float32(0.85),
    denoise=_gaussian(0.7),
    antialias=_gaussian(0.4),
    shading=_gaussian(1.3),
    patch=_gaussian(1.3),
    polish=_gaussian(1.6),  # costs no accuracy, and saves two fifths of a stored field's bytes
)
_FINE = _DEFAULT._replace(
    data_weight=np.float32(0.4),
    edge_softening=np.float32(0.1),
    shading_removed=np.float32(0.8),
    polish=_gaussian(0.7),
)
_HALVED = _FINE._replace(
    coupling=np.float32(0.4),
    shading_removed=np.float32(0.75),
    denoise=_gaussian(0.6),
    shading=_gaussian(1.5),
    polish=_gaussian(1.1),
    anisotropic=True,
    dual_step=np.float32(0.24),  # unlike Chambolle's step, clipping does not damp oscillations
    coupling_growth=np.float32(0.7),
)
_OPENCV = ClassicSettings(
    shrink=np.float32(0.8),
    duals_kept=np.float32(0),
    data_weight=np.float32(0.15),
    coupling=np.float32(0.3),
    edge_softening=np.float32(0),
    shading_removed=np.float32(0),
    denoise=_UNFILTERED,
    antialias=_UNFILTERED,
    shading=_UNFILTERED,
    patch=_UNFILTERED,
    polish=_UNFILTERED,
)

SCHEDULES: dict[Method, Schedule] = {
    "tvl1": Schedule(
        _DEFAULT, (Effort(1, 10), Effort(2, 10, 1), Effort(3, 12, 1), Effort(5, 10, 5))
    ),
    # For frames that have been halved. Those too small for that get the schedule of `tvl1`.
    "tvl1-fast": Schedule(
        _HALVED, (Effort(1, 24), Effort(2, 14, 1), Effort(4, 12, 2), Effort(5, 12, 5))
    ),
    "tvl1-fine": Schedule(
        _FINE, (Effort(4, 12, 1), Effort(4, 20, 2), Effort(5, 20, 2), Effort(5, 12, 5))
    ),
    "tvl1-classic": Schedule(_OPENCV, (Effort(5, 30),), min_side=16, max_levels=5),
}
