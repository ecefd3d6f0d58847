"""The store's codec against the usual JPEG files: quality 95, and flow clipped to ±20 pixels."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import cv2
import numpy as np

from benchmarks.page import table
from benchmarks.samples import FIELDS_A_CLIP, distance
from benchmarks.timing import timed
from twostream import compute_flow
from twostream.store import codec

_BOUND = 20


class Format(NamedTuple):
    encode_frame: Callable[[np.ndarray], bytes]
    encode_field: Callable[[np.ndarray], list[bytes]]
    decode_fields: Callable[[list[bytes]], Any]


def _usual_jpeg(image: np.ndarray) -> bytes:
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 95])[1].tobytes()


def _encode_usual(field: np.ndarray) -> list[bytes]:
    levels = np.rint(255 * (field.clip(-_BOUND, _BOUND) + _BOUND) / (2 * _BOUND))
    return [_usual_jpeg(component) for component in cv2.split(levels.astype(np.uint8))]


def _decode_usual(files: list[bytes]) -> np.ndarray:
    images = np.array([cv2.imdecode(np.frombuffer(file, np.uint8), 0) for file in files])
    components = images * np.float32(2 * _BOUND / 255)
    components -= _BOUND
    return components.reshape(-1, 2, *images.shape[1:]).transpose(0, 2, 3, 1)


_FORMATS = {
    "The usual JPEG files": Format(
        lambda rgb: _usual_jpeg(rgb[..., ::-1]), _encode_usual, _decode_usual
    ),
    "twostream": Format(
        codec.encode_frame, lambda field: [codec.encode_field(field)], codec.decode_fields
    ),
}


def codec_table(clips: Sequence[np.ndarray]) -> str:
    flows = [compute_flow(clip, device="cpu") for clip in clips]
    rows = []
    for name, form in _FORMATS.items():
        means = np.mean([_measure(form, *both) for both in zip(clips, flows, strict=True)], axis=0)
        places = 1, 3, 1, 1, 1, 1
        rows.append([name, *(f"{mean:.{n}f}" for mean, n in zip(means, places, strict=True))])
    header = "", "KB a field", "Error, px", "KB a frame", "PSNR, dB", "KB for both"
    return table([*header, f"ms to decode {FIELDS_A_CLIP} fields"], rows)


def _measure(form: Format, frames: np.ndarray, fields: np.ndarray) -> list[float]:
    files = [file for field in fields for file in form.encode_field(field)]
    decoded, milliseconds = timed(partial(form.decode_fields, files))
    jpegs = [form.encode_frame(frame) for frame in frames]
    psnr = cv2.PSNR(
        np.vstack([codec.decode_frame(jpeg) for jpeg in jpegs]), np.vstack(list(frames))
    )
    field_kb = sum(map(len, files)) / len(fields) / 1000
    frame_kb = sum(map(len, jpegs)) / len(frames) / 1000
    return [field_kb, distance(decoded, fields), frame_kb, psnr, field_kb + frame_kb, milliseconds]
