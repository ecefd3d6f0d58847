"""Frames and flow fields as JPEG: format 1.

A frame is an ordinary colour JPEG. A field of H x W vectors is an ordinary grey JPEG, W wide and
2H high, with the x components above the y components. Its bytes 20 to 23 open a comment segment,
and bytes 24 to 27 hold the scale as a little-endian float32. Without this package:

    levels = np.asarray(PIL.Image.open(io.BytesIO(blob))).reshape(2, H, W)
    (pixels_per_level,) = struct.unpack_from("<f", blob, 24)
    x, y = (levels - 128.0) * pixels_per_level

The scale and the JPEG quality are the writer's choice, and may differ from field to field.
"""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from twostream.errors import JobError
from twostream.flow.scaling import enlarge

Blob = bytes | memoryview

ZERO_LEVEL = 128
MAX_ERROR = 0.08  # the mean distance in pixels between a full-size field and its stored form

FRAME_QUALITY = 78
_FINEST_PIXELS_PER_LEVEL = 1 / 32
# JPEG rounds a field's coarsest waves to this step, in pixels, however fast its fastest motion.
# Smaller frames move by fewer pixels and cost few bytes, so their step is finer.
_STEP_PIXELS, _STEP_AREA = 0.72, 256 * 256
_STEP_LEVELS_AT_QUALITY_50 = 13  # in the first entries of JPEG's standard table
_BEST_QUALITY = 100
_AIM = 0.98  # of the bound, so that a second correction is rare
_NEAR_ROUNDING = 1.15  # any nearer to the rounding error costs several times the bytes

_SCALE_AT = 20  # after the start marker and the JFIF segment
_SCALE_OPENING = b"\xff\xfe\x00\x06"
_SCALE = struct.Struct("<4sf")
_END_OF_IMAGE = b"\xff\xd9"


class QuantisedField(NamedTuple):
    levels: np.ndarray  # uint8 [2,H,W]: x, then y; no motion is ZERO_LEVEL
    pixels_per_level: float


def encode_frame(rgb: np.ndarray, *, optimise: bool = True) -> bytes:
    """A uint8 RGB frame [H,W,3] as JPEG.

    Optimising its Huffman tables saves a few percent of the bytes, changes no pixel, and takes as
    long as all the rest.
    """
    return _encode(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), FRAME_QUALITY, optimise)


def decode_frame(blob: Blob) -> np.ndarray:
    """The uint8 RGB frame [H,W,3]."""
    return _decode(blob, cv2.IMREAD_COLOR_RGB)


def quantise(field: np.ndarray) -> QuantisedField:
    """A float32 field [H,W,2] in 8 bits, at a scale that clips nothing."""
    image, scale = _round_to_levels(_x_above_y(field))
    return QuantisedField(image.reshape(2, *field.shape[:2]), scale)


def encode_field(field: np.ndarray, reduction: int = 1) -> bytes:
    """A float32 field [H,W,2] as JPEG, with a mean error of at most `MAX_ERROR` x `reduction`.

    `reduction` is how many times smaller than its frames the field is. Where the motion is so fast
    that 8 bits cannot meet that bound, the error stays near that of rounding to 8 bits.
    """
    height, width, _ = field.shape
    exact = _x_above_y(field)
    image, scale = _round_to_levels(exact)
    step = _STEP_PIXELS * min(height * width * reduction**2 / _STEP_AREA, 1)
    quality = _quality_for(step / scale)
    jpeg = _encode(image, quality)

    # Most fields are within the bound at once, and most others after one correction.
    bound = MAX_ERROR * reduction
    if (error := _error(_decode(jpeg, cv2.IMREAD_GRAYSCALE), scale, exact)) > bound:
        rounding = _error(image, scale, exact)
        bound = max(bound, _NEAR_ROUNDING * rounding)
        while error > bound and quality < _BEST_QUALITY:
            # What JPEG adds to the rounding error is about proportional to its step.
            step *= (_AIM * bound - rounding) / (error - rounding)
            quality = max(_quality_for(step / scale), quality + 1)
            jpeg = _encode(image, quality)
            error = _error(_decode(jpeg, cv2.IMREAD_GRAYSCALE), scale, exact)
    return jpeg[:_SCALE_AT] + _SCALE.pack(_SCALE_OPENING, scale) + jpeg[_SCALE_AT:]


def decode_field(blob: Blob) -> QuantisedField:
    image = _decode(blob, cv2.IMREAD_GRAYSCALE)
    opening, scale = _SCALE.unpack_from(blob, _SCALE_AT)
    if opening != _SCALE_OPENING:
        raise JobError("A stored image has no scale, so it is not a flow field.")
    return QuantisedField(image.reshape(2, -1, image.shape[1]), scale)


def decode_fields(blobs: Sequence[Blob], size: tuple[int, int] | None = None) -> np.ndarray:
    """Fields of one stored size as float32 [n,H,W,2], enlarged to (height, width) if given."""
    quantised = [decode_field(blob) for blob in blobs]
    sizes = {field.levels.shape[1:] for field in quantised}
    if len(sizes) != 1:
        raise ValueError(f"Fields must have one size to be stacked, not {sorted(sizes)}.")
    fields = np.empty((len(blobs), *sizes.pop(), 2), np.float32)
    for field, (levels, scale) in zip(fields, quantised, strict=True):
        # The one call in OpenCV's Python that scales, shifts and converts in a single pass.
        both = cv2.merge(list(levels))
        cv2.addWeighted(both, scale, both, 0, -ZERO_LEVEL * scale, dst=field, dtype=cv2.CV_32F)
    return enlarge(fields, size) if size else fields


def _x_above_y(field: np.ndarray) -> np.ndarray:
    return cv2.vconcat(cv2.split(field))  # [2H,W]


def _round_to_levels(exact: np.ndarray) -> tuple[np.ndarray, float]:
    largest = max(exact.max(), -exact.min())
    if not np.isfinite(largest):
        raise JobError("A flow field holds values that are not finite, so it cannot be stored.")
    scale = float(np.float32(max(largest / (ZERO_LEVEL - 1), _FINEST_PIXELS_PER_LEVEL)))
    return cv2.convertScaleAbs(exact, alpha=1 / scale, beta=ZERO_LEVEL), scale


def _error(image: np.ndarray, scale: float, exact: np.ndarray) -> float:
    """The mean distance in pixels between a field's levels and its values, both [2H,W]."""
    difference = cv2.addWeighted(image, scale, exact, -1, -ZERO_LEVEL * scale, dtype=cv2.CV_32F)
    x, y = difference.reshape(2, -1, image.shape[1])
    return cv2.mean(cv2.magnitude(x, y, x))[0]


def _quality_for(step_levels: float) -> int:
    """The quality at which libjpeg scales its standard table to this step."""
    percent = 100 * step_levels / _STEP_LEVELS_AT_QUALITY_50
    return round(100 - percent / 2 if percent <= 100 else 5000 / percent)


def _encode(image: np.ndarray, quality: int, optimise: bool = True) -> bytes:
    settings = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, int(optimise)]
    succeeded, jpeg = cv2.imencode(".jpg", image, settings)
    if not succeeded:
        raise JobError(f"An image of {image.shape[1]}x{image.shape[0]} is too large for JPEG.")
    return jpeg.tobytes()


def _decode(blob: Blob, mode: int) -> np.ndarray:
    content = np.frombuffer(blob, np.uint8)
    # libjpeg would fill in the missing end of an image with grey.
    image = cv2.imdecode(content, mode) if content[-2:].tobytes() == _END_OF_IMAGE else None
    if image is None:
        raise JobError("A stored image is not a whole JPEG.")
    return image
