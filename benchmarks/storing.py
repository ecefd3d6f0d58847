"""The store's codec against the usual JPEG files: quality 95, and flow clipped to ±20 pixels."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from benchmarks.page import table
from benchmarks.samples import FIELDS_A_CLIP, SIZE, distance
from benchmarks.timing import timed
from twostream.extraction.fields import encode_fields
from twostream.flow.config import FlowConfig, Method
from twostream.flow.estimator import Estimator, open_estimator
from twostream.store import codec

_BOUND = 20


class Format(NamedTuple):
    method: Method
    encode_frame: Callable[[np.ndarray], bytes]
    encode_fields: Callable[[np.ndarray, Estimator], list[bytes]]  # those between a clip's frames
    decode_fields: Callable[[list[bytes]], np.ndarray]  # to the frames' size


def _usual_jpeg(image: np.ndarray) -> bytes:
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 95])[1].tobytes()


def _encode_usual(frames: np.ndarray, estimator: Estimator) -> list[bytes]:
    levels = np.rint(255 * (estimator(frames).clip(-_BOUND, _BOUND) + _BOUND) / (2 * _BOUND))
    return [_usual_jpeg(image) for field in levels.astype(np.uint8) for image in cv2.split(field)]


def _decode_usual(files: list[bytes]) -> np.ndarray:
    images = np.array([cv2.imdecode(np.frombuffer(file, np.uint8), 0) for file in files])
    components = images * np.float32(2 * _BOUND / 255)
    components -= _BOUND
    return components.reshape(-1, 2, *images.shape[1:]).transpose(0, 2, 3, 1)


_OURS = (
    codec.encode_frame,
    partial(encode_fields, direction="forward"),
    partial(codec.decode_fields, size=SIZE[::-1]),
)
_FORMATS = {
    "The usual JPEG files, `tvl1`": Format(
        "tvl1", lambda rgb: _usual_jpeg(rgb[..., ::-1]), _encode_usual, _decode_usual
    ),
    "twostream, `tvl1`": Format("tvl1", *_OURS),
    "twostream, `tvl1-fast`": Format("tvl1-fast", *_OURS),
}


def codec_table(clips: Sequence[np.ndarray]) -> str:
    header = "", "KB a field", "Error, px", "Worst field's, px", "KB a frame", "PSNR, dB"
    return table(
        [*header, "KB for both", f"ms to decode {FIELDS_A_CLIP} fields"],
        ([name, *_measure(form, clips)] for name, form in _FORMATS.items()),
    )


def _measure(form: Format, clips: Sequence[np.ndarray]) -> list[str]:
    estimator = open_estimator(FlowConfig(method=form.method, device="cpu"))
    errors: list[float] = []
    figures = []
    for frames in clips:
        files = form.encode_fields(frames, estimator)
        decoded, milliseconds = timed(partial(form.decode_fields, files))
        errors += map(distance, decoded, estimator(frames))
        jpegs = [form.encode_frame(frame) for frame in frames]
        psnr = cv2.PSNR(np.vstack(list(map(codec.decode_frame, jpegs))), np.vstack(list(frames)))
        field_kb = sum(map(len, files)) / len(decoded) / 1000
        frame_kb = sum(map(len, jpegs)) / len(frames) / 1000
        figures.append([field_kb, frame_kb, psnr, field_kb + frame_kb, milliseconds])
    first, *rest = (f"{mean:.1f}" for mean in np.mean(figures, axis=0))
    return [first, f"{np.mean(errors):.3f}", f"{max(errors):.3f}", *rest]
