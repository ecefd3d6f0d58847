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

_FRAME_QUALITY = 78
_FINEST_PIXELS_PER_LEVEL = 1 / 32
# JPEG rounds a field's coarsest waves to this step, in pixels, however fast its fastest motion.
# Smaller frames move by fewer pixels and cost few bytes, so their step is finer.
_STEP_PIXELS, _STEP_AREA = 0.72, 256 * 256
_STEP_LEVELS_AT_QUALITY_50 = 13  # in the first entries of JPEG's standard table

_SCALE_AT = 20  # after the start marker and the JFIF segment
_SCALE_OPENING = b"\xff\xfe\x00\x06"
_SCALE = struct.Struct("<4sf")
_END_OF_IMAGE = b"\xff\xd9"


class QuantisedField(NamedTuple):
    levels: np.ndarray  # uint8 [2,H,W]: x, then y; no motion is ZERO_LEVEL
    pixels_per_level: float


def encode_frame(rgb: np.ndarray) -> bytes:
    """A uint8 RGB frame [H,W,3] as JPEG."""
    return _encode(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), _FRAME_QUALITY)


def decode_frame(blob: Blob) -> np.ndarray:
    """The uint8 RGB frame [H,W,3]."""
    return _decode(blob, cv2.IMREAD_COLOR_RGB)


def quantise(field: np.ndarray) -> QuantisedField:
    """A float32 field [H,W,2] in 8 bits, at a scale that clips nothing."""
    largest = max(field.max(), -field.min())
    if not np.isfinite(largest):
        raise JobError("A flow field holds values that are not finite, so it cannot be stored.")
    scale = float(np.float32(max(largest / (ZERO_LEVEL - 1), _FINEST_PIXELS_PER_LEVEL)))
    interleaved = cv2.convertScaleAbs(field, alpha=1 / scale, beta=ZERO_LEVEL)
    return QuantisedField(np.stack(cv2.split(interleaved)), scale)


def encode_field(field: np.ndarray) -> bytes:
    """A float32 field [H,W,2] as JPEG."""
    levels, scale = quantise(field)
    _, height, width = levels.shape
    step_levels = _STEP_PIXELS * min(height * width / _STEP_AREA, 1) / scale
    jpeg = _encode(levels.reshape(2 * height, width), _quality_for(step_levels))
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


def _quality_for(step_levels: float) -> int:
    """The quality at which libjpeg scales its standard table to this step."""
    percent = 100 * step_levels / _STEP_LEVELS_AT_QUALITY_50
    return round(100 - percent / 2 if percent <= 100 else 5000 / percent)


def _encode(image: np.ndarray, quality: int) -> bytes:
    settings = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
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
