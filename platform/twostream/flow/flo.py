"""Middlebury's `.flo` files: a tag, width, height, then (x, y) rows, all little-endian."""

import struct

import numpy as np

from twostream.errors import InputError

_HEADER = struct.Struct("<4sII")
_TAG = b"PIEH"


def encode_flo(field: np.ndarray) -> bytes:
    """The content of a `.flo` file for a field [H,W,2]."""
    height, width, _ = field.shape
    return _HEADER.pack(_TAG, width, height) + field.astype("<f4").tobytes()


def decode_flo(content: bytes) -> np.ndarray:
    """The float32 field [H,W,2] in a `.flo` file."""
    if len(content) >= _HEADER.size:
        tag, width, height = _HEADER.unpack_from(content)
        if tag == _TAG and len(content) == _HEADER.size + height * width * 8:
            values = np.frombuffer(content, "<f4", offset=_HEADER.size)
            return values.reshape(height, width, 2).astype(np.float32)
    raise InputError("This is not a whole .flo file.")
