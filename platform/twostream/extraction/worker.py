"""Decoding, flow and encoding for one piece, and filling one shard a layer with pieces."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from twostream.extraction.fields import encode_fields, require_two_frames
from twostream.extraction.plan import Piece
from twostream.extraction.watchdog import exit_if_stalled
from twostream.flow.estimator import Estimator
from twostream.storage import Location
from twostream.store import codec
from twostream.store.layers import FRAMES, Layer
from twostream.store.shard import SEGMENT_FRAMES, Segment, ShardWriter, write_shard
from twostream.video.config import FrameConfig
from twostream.video.decode import VideoError, probe, read_frames

MAX_SHARD_BYTES = 128 * 2**20
MAX_CRASHES = 3
_FRAMES_A_BATCH_WITHOUT_FLOW = 8


@dataclass(frozen=True)
class Extraction:
    """What all the workers of one job share."""

    videos: Location
    store: Location
    frames: FrameConfig
    stall_seconds: float
    planned_ns: int


class Supply(Protocol):
    """Where a worker gets its pieces."""

    def next(self, frames_done: int, full: bool) -> Piece | None:
        """Finish the piece in hand, and take another unless the shard should close."""

    def add(self, pieces: list[Piece]) -> None:
        """Offer the rest of a long video to all workers."""


class Encoded(NamedTuple):
    segment: Segment
    rows: dict[Layer, list[bytes]]
    frames: int


def fill_shard(job: Extraction, supply: Supply, estimator: Estimator | None) -> None:
    """Take pieces until the supply says to stop, then commit a shard for each layer touched."""
    with ExitStack() as shards:
        writers: dict[Layer, ShardWriter] = {}
        frames_done, full = 0, False
        while piece := supply.next(frames_done, full):
            segment, rows, frames_done = _encode_or_set_aside(job, piece, supply, estimator)
            for layer, jpegs in rows.items():
                if layer not in writers:
                    writers[layer] = shards.enter_context(write_shard(job.store / layer.name))
                writers[layer].add(segment, jpegs)
            full = any(writer.bytes_written > MAX_SHARD_BYTES for writer in writers.values())


def _encode_or_set_aside(
    job: Extraction, piece: Piece, supply: Supply, estimator: Estimator | None
) -> Encoded:
    try:
        if piece.crashes >= MAX_CRASHES:
            raise VideoError(f"It hung or crashed a worker {piece.crashes} times.")
        file = job.videos / piece.video
        # The later pieces of a long video would otherwise each download the whole of it.
        with (file.cached() if piece.start else file).local_copy() as path:
            return encode_piece(job, piece, path, supply, estimator)
    except VideoError as error:
        failure = Segment(piece.video, piece.source, job.planned_ns, error=str(error))
        # Frames that are stored already stay good for other flow methods, and for another try.
        failed = [FRAMES] if FRAMES in piece.layers else piece.layers
        return Encoded(failure, {layer: [] for layer in failed}, 0)


def encode_piece(
    job: Extraction, piece: Piece, path: Path, supply: Supply, estimator: Estimator | None
) -> Encoded:
    with exit_if_stalled(job.stall_seconds):
        info = probe(path, job.frames)
    followers = piece.followers(info.estimated_frames)
    if followers:
        supply.add(followers)

    rows: dict[Layer, list[bytes]] = {layer: [] for layer in piece.layers}
    count = 0
    previous: Sequence[np.ndarray] = ()
    batch_size = estimator.batch_pairs if estimator else _FRAMES_A_BATCH_WITHOUT_FLOW
    for batch in _decode(job, path, piece.start, batch_size):
        for layer, jpegs in rows.items():
            if layer == FRAMES:
                jpegs += map(codec.encode_frame, batch[: SEGMENT_FRAMES - count])
            elif estimator and len(previous) + len(batch) > 1:
                jpegs += encode_fields(np.stack([*previous, *batch]), estimator, layer.direction)
        previous = batch[-1:]
        count += len(batch)

    if piece.start == 0:
        require_two_frames(count)
    last = count <= SEGMENT_FRAMES
    if not last and not followers and (unforeseen := piece.followers(piece.start + count)):
        supply.add(unforeseen)  # the header understated the length
    segment = Segment(piece.video, piece.source, job.planned_ns, piece.start, last=last)
    segment = segment._replace(width=info.width, height=info.height, fps=info.fps)
    return Encoded(segment, rows, min(count, SEGMENT_FRAMES))


def _decode(job: Extraction, path: Path, start: int, batch_size: int) -> Iterator[list[np.ndarray]]:
    # One frame more than the segment, for the field that leads into the next.
    frames = read_frames(path, job.frames, start, start + SEGMENT_FRAMES + 1)
    # Where seeking is unsafe, the first batch waits for all the frames before it.
    patience = job.stall_seconds * (1 + start / SEGMENT_FRAMES)
    while True:
        with exit_if_stalled(patience):
            batch = list(islice(frames, batch_size))
        if not batch:
            return
        yield batch
        patience = job.stall_seconds
