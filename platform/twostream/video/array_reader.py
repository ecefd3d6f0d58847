"""Reading frames in memory as a video, with the very frames that a lossless file of them gives."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from numbers import Real

import av
import numpy as np
from numpy.typing import ArrayLike

from twostream.errors import InputError
from twostream.video.config import FrameConfig
from twostream.video.picture import Converter, Geometry, Picture
from twostream.video.timeline import Clock, Timeline

_EXPECTED = "A video is a path, or frames as uint8 RGB [T,H,W,3]"
_LOWEST_RATE, _HIGHEST_RATE = 0.01, 10_000


class ArrayReader:
    def __init__(self, frames: ArrayLike, fps: float | None, config: FrameConfig) -> None:
        self._frames, rate = _checked_frames(frames), _checked_rate(fps)
        count, height, width, _ = self._frames.shape
        self._convert = Converter(Geometry(width, height, False, 1, 1), config.short_side)
        timeline = Timeline(Clock(1 / rate, 0, rate), config.fps)
        placed = timeline.place((None, number) for number in range(count))
        self._shown = [shown for shown in placed for _ in shown.positions]

    def times(self) -> np.ndarray:
        return np.array([shown.seconds for shown in self._shown])

    def read(self, positions: Sequence[int]) -> Iterator[Picture]:
        for position in positions:
            picture = self._frames[self._shown[position].number]
            # Planar, as a decoder gives it: FFmpeg scales packed colours a little differently.
            yield self._convert(av.VideoFrame.from_ndarray(picture, "gbrp"))


def _checked_frames(frames: ArrayLike) -> np.ndarray:
    try:
        array = np.asarray(frames)
    except ValueError:
        raise InputError(f"{_EXPECTED}, but these differ in size.") from None
    if array.dtype != np.uint8 or array.ndim != 4 or array.shape[3] != 3 or not array.size:
        found = f"{array.dtype} {list(array.shape)}" if array.ndim else type(frames).__name__
        raise InputError(f"{_EXPECTED}, not {found}.")
    return array


def _checked_rate(fps: float | None) -> Fraction:
    if fps is None:
        raise InputError("Frames in memory need their rate, as in fps=30.")
    if not (isinstance(fps, Real) and _LOWEST_RATE <= float(fps) <= _HIGHEST_RATE):
        raise InputError(
            f"fps must be a number from {_LOWEST_RATE} to {_HIGHEST_RATE:,}, not {fps!r}."
        )
    return Fraction(float(fps)).limit_denominator(10_000)
