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

Blob = bytes | memoryview

ZERO_LEVEL = 128
_SCALE_AT = 20  # after the start marker and the JFIF segment
_SCALE_OPENING = b"\xff\xfe\x00\x06"
_SCALE = struct.Struct("<4sf")


class QuantisedField(NamedTuple):
    levels: np.ndarray  # uint8 [2,H,W]: x, then y; no motion is ZERO_LEVEL
    pixels_per_level: float


def encode_frame(rgb: np.ndarray) -> bytes:
    """A uint8 RGB frame [H,W,3] as JPEG."""
    return _encode(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), 80)


def decode_frame(blob: Blob) -> np.ndarray:
    """The uint8 RGB frame [H,W,3]."""
    return _decode(blob, cv2.IMREAD_COLOR_RGB)


def quantise(field: np.ndarray) -> QuantisedField:
    """A float32 field [H,W,2] in 8 bits, at a scale that clips nothing."""
    scale = float(np.float32(max(np.abs(field).max() / 127, 1 / 16)))
    levels = np.rint(field.transpose(2, 0, 1) / scale + ZERO_LEVEL).astype(np.uint8, order="C")
    return QuantisedField(levels, scale)


def encode_field(field: np.ndarray) -> bytes:
    """A float32 field [H,W,2] as JPEG."""
    levels, scale = quantise(field)
    jpeg = _encode(levels.reshape(-1, levels.shape[2]), 80)
    return jpeg[:_SCALE_AT] + _SCALE.pack(_SCALE_OPENING, scale) + jpeg[_SCALE_AT:]


def decode_field(blob: Blob) -> QuantisedField:
    image = _decode(blob, cv2.IMREAD_GRAYSCALE)
    _, scale = _SCALE.unpack_from(blob, _SCALE_AT)
    return QuantisedField(image.reshape(2, -1, image.shape[1]), scale)


def decode_fields(blobs: Sequence[Blob]) -> np.ndarray:
    """One or more fields of one size, as float32 [n,H,W,2] in pixels."""
    return np.stack(
        [
            (np.dstack(levels).astype(np.float32) - ZERO_LEVEL) * scale
            for levels, scale in map(decode_field, blobs)
        ]
    )


def _encode(image: np.ndarray, quality: int) -> bytes:
    settings = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
    return cv2.imencode(".jpg", image, settings)[1].tobytes()


def _decode(blob: Blob, mode: int) -> np.ndarray:
    image = cv2.imdecode(np.frombuffer(blob, np.uint8), mode)
    if image is None:
        raise ValueError("These bytes are not a JPEG image.")
    return image
