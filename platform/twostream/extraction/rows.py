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
    # Optimised tables save 4% of the bytes, which is not worth their time beside the fast solver.
    optimise = not (estimator and estimator.solve_halved)
    for frame in frames:
        if stores_frames and len(jpegs) < SEGMENT_FRAMES:
            jpegs.append(codec.encode_frame(frame, optimise=optimise))
        for flow in flows.values():
            flow.add(frame)
    return {layer: flows[layer].finish() if layer.flow else jpegs for layer in layers}


class _FlowRows:
    """Keeps only the frames between which the layer has fields, and solves them in batches."""

    def __init__(self, layer: Layer, start: int, estimator: Estimator) -> None:
        self._direction, self._step, self._estimator = layer.direction, layer.step, estimator
        self._field_rows = range(-start % layer.step, SEGMENT_FRAMES, layer.step)  # in the segment
        self._frames_seen = 0
        self._batch: np.ndarray | None = None  # [T,H,W,3]; used again, as fresh memory is slow
        self._batched = 0
        self._latest: np.ndarray | None = None
        self._fields: list[bytes] = []

    def add(self, frame: np.ndarray) -> None:
        row, self._latest = self._frames_seen, frame
        self._frames_seen += 1
        if row in self._field_rows or row - self._step in self._field_rows:
            self._keep(frame)

    def finish(self) -> list[bytes]:
        if self._latest is None:
            return []
        last_row = self._frames_seen - 1
        rows = [b""] * min(last_row, SEGMENT_FRAMES)
        field_rows = range(self._field_rows.start, len(rows), self._step)
        if field_rows and field_rows[-1] + self._step > last_row:
            self._keep(self._latest)  # The video ends within the last field's step.
        self._solve()
        rows[field_rows.start :: self._step] = self._fields
        return rows

    def _keep(self, frame: np.ndarray) -> None:
        if self._batch is None:
            self._batch = np.empty((self._estimator.batch_pairs + 1, *frame.shape), frame.dtype)
        self._batch[self._batched] = frame
        self._batched += 1
        if self._batched == len(self._batch):
            self._solve()

    def _solve(self) -> None:
        if self._batch is not None and self._batched > 1:
            frames = self._batch[: self._batched]
            self._fields += encode_fields(frames, self._estimator, self._direction)
            self._batch[0], self._batched = frames[-1], 1
