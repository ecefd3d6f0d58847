"""From a stream of frames to one segment's rows, in any layers."""

from collections.abc import Iterable

import numpy as np

from twostream.extraction.fields import encode_fields
from twostream.flow.estimator import Estimator
from twostream.store import codec
from twostream.store.layers import Layer
from twostream.store.shard import SEGMENT_FRAMES


def frames_needed(layers: Iterable[Layer]) -> int:
    """A segment's own, and those to which its last fields lead."""
    return SEGMENT_FRAMES + max(layer.step for layer in layers)


def encode_rows(
    frames: Iterable[np.ndarray], start: int, layers: Iterable[Layer], estimator: Estimator | None
) -> dict[Layer, list[bytes]]:
    """`frames` are `frames_needed` frames from number `start` on, or all that the video has."""
    jpegs: list[bytes] = []
    layers = list(layers)
    flows = {
        layer: _FlowRows(layer, start, estimator) for layer in layers if layer.flow and estimator
    }
    stores_frames = any(layer.flow is None for layer in layers)
    for frame in frames:
        if stores_frames and len(jpegs) < SEGMENT_FRAMES:
            jpegs.append(codec.encode_frame(frame))
        for flow in flows.values():
            flow.add(frame)
    return {layer: flows[layer].finish() if layer.flow else jpegs for layer in layers}


class _FlowRows:
    """Keeps only the frames between which the layer has fields, and solves them in batches."""

    def __init__(self, layer: Layer, start: int, estimator: Estimator) -> None:
        self._direction, self._step, self._estimator = layer.direction, layer.step, estimator
        self._field_rows = range(-start % layer.step, SEGMENT_FRAMES, layer.step)  # in the segment
        self._frames_seen = 0
        self._batch: list[np.ndarray] = []
        self._passed_over: np.ndarray | None = None  # the latest frame, if it is inside a field
        self._fields: list[bytes] = []

    def add(self, frame: np.ndarray) -> None:
        row, rows = self._frames_seen, self._field_rows
        self._frames_seen += 1
        if row in rows or row - self._step in rows:
            self._batch.append(frame)
            self._passed_over = None
            if len(self._batch) > self._estimator.batch_pairs:
                self._solve()
        else:
            self._passed_over = frame

    def finish(self) -> list[bytes]:
        rows = [b""] * min(self._frames_seen - 1, SEGMENT_FRAMES)
        field_rows = range(self._field_rows.start, len(rows), self._step)
        is_one_short = len(self._fields) + len(self._batch) - 1 < len(field_rows)
        if field_rows and is_one_short and self._passed_over is not None:
            self._batch.append(self._passed_over)  # The video ends within the last field's step.
        self._solve()
        rows[field_rows.start :: self._step] = self._fields
        return rows

    def _solve(self) -> None:
        if len(self._batch) > 1:
            self._fields += encode_fields(np.stack(self._batch), self._estimator, self._direction)
            del self._batch[:-1]
