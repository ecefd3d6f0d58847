"""A decoded frame as a viewer sees it: RGB, upright, with square pixels, at the wanted size."""

from fractions import Fraction
from typing import NamedTuple, Self

import av
import cv2
import numpy as np
from av.video.plane import VideoPlane
from av.video.reformatter import Colorspace, Interpolation, VideoReformatter
from numpy.typing import DTypeLike, NDArray

from twostream.video.errors import VideoError
from twostream.video.hdr import HDR_BITS, HDR_CURVES, to_sdr
from twostream.video.source import refuse_oversize

MAX_ASPECT_RATIO = 32
_RESERVED_MATRIX = 3  # some encoders write it for "unknown", and swscale refuses it

Picture = NDArray[np.uint8]  # RGB [H, W, 3]


class Geometry(NamedTuple):
    """A frame's size in square pixels, and how to turn it upright."""

    width: Fraction | int
    height: int
    transposed: bool
    x_step: int
    y_step: int

    @classmethod
    def of(cls, frame: av.VideoFrame, pixel_aspect: Fraction | None = None) -> Self:
        return cls(frame.width * (pixel_aspect or 1), frame.height, *_orientation(frame))


class Converter:
    """Holds every frame of a video to one geometry, which is that of its first frame."""

    def __init__(self, geometry: Geometry, short_side: int | None) -> None:
        width, height, self._transposed, self._x_step, self._y_step = geometry
        self._scaled = _scaled_size(width, height, short_side)
        self.size = self._scaled[::-1] if self._transposed else self._scaled  # width, height
        self._reformatter = VideoReformatter()

    def __call__(self, frame: av.VideoFrame) -> Picture:
        if frame.color_trc not in HDR_CURVES:
            return self._scale(frame, "gbrp", np.uint8)
        signal = self._scale(frame, f"gbrp{HDR_BITS}", np.uint16)
        return to_sdr(signal, frame.color_trc, frame.color_primaries)

    def _scale(self, frame: av.VideoFrame, pixel_format: str, dtype: DTypeLike) -> np.ndarray:
        """Upright RGB [H, W, 3], still on the frame's own transfer curve."""
        # swscale widens its bilinear filter when it shrinks, so the result is antialiased. Its
        # planar output is faster than its packed one, which also comes out two levels too dark.
        scaled = self._reformatter.reformat(
            frame,
            *self._scaled,
            pixel_format,
            src_colorspace=Colorspace.DEFAULT if frame.colorspace == _RESERVED_MATRIX else None,
            interpolation=Interpolation.BILINEAR | Interpolation.ACCURATE_RND,
            threads=1,
        )
        green, blue, red = (self._upright(plane, dtype) for plane in scaled.planes)
        return cv2.merge([red, green, blue])

    def _upright(self, plane: VideoPlane, dtype: DTypeLike) -> np.ndarray:
        padded = np.frombuffer(memoryview(plane), dtype).reshape(plane.height, -1)
        rows = padded[:, : plane.width]
        return (rows.T if self._transposed else rows)[:: self._y_step, :: self._x_step]


def _scaled_size(width: Fraction | int, height: int, short_side: int | None) -> tuple[int, int]:
    """320x240 at a short side of 256 is 341x256."""
    shorter, longer = sorted((width, height))
    if longer > MAX_ASPECT_RATIO * shorter:
        raise VideoError(
            f"Frames of {round(width)}x{height} are over the limit of {MAX_ASPECT_RATIO}:1 "
            "on the aspect ratio."
        )
    scale = Fraction(short_side or shorter) / shorter
    size = max(1, round(width * scale)), round(height * scale)
    refuse_oversize(*size)
    return size


def _orientation(frame: av.VideoFrame) -> tuple[bool, int, int]:
    """The display matrix, to the nearest right angle: whether to transpose, then x and y steps."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, 1, 1
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()  # (ax + cy, bx + dy)
    transposed = abs(b) > abs(a)
    x, y = (c, b) if transposed else (a, d)
    return transposed, -1 if x < 0 else 1, -1 if y < 0 else 1
