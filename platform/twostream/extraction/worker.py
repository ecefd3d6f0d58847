"""Decoding, flow and encoding for one piece, and filling one shard a layer with pieces."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from twostream.extraction.fields import require_two_frames
from twostream.extraction.plan import Piece
from twostream.extraction.rows import encode_rows, frames_needed
from twostream.extraction.watchdog import exit_if_stalled
from twostream.flow.estimator import Estimator
from twostream.storage import Location
from twostream.storage.local import LocalLocation
from twostream.store.layers import FRAMES, Layer
from twostream.store.shard import SEGMENT_FRAMES, Segment, ShardWriter, write_shard
from twostream.video.config import FrameConfig
from twostream.video.decode import probe, read_timed_frames
from twostream.video.errors import VideoError, unreadable_as_video_error
from twostream.video.files import local_video

MAX_SHARD_BYTES = 128 * 2**20
MAX_CRASHES = 3
# Setting the watchdog starts a thread, while holding more frames than this costs page faults.
_FRAMES_A_WATCH = 4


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
    times: Sequence[float] = ()  # of the segment's frames


def fill_shard(job: Extraction, supply: Supply, estimator: Estimator | None) -> None:
    """Take pieces until the supply says to stop, then commit a shard for each layer touched."""
    with ExitStack() as shards:
        writers: dict[Layer, ShardWriter] = {}
        frames_done, full = 0, False
        while piece := supply.next(frames_done, full):
            segment, rows, times = _encode_or_set_aside(job, piece, supply, estimator)
            for layer, jpegs in rows.items():
                if layer not in writers:
                    writers[layer] = shards.enter_context(write_shard(job.store / layer.name))
                writers[layer].add(segment, jpegs, times if layer == FRAMES else None)
            frames_done = len(times)
            full = any(writer.bytes_written > MAX_SHARD_BYTES for writer in writers.values())


def _encode_or_set_aside(
    job: Extraction, piece: Piece, supply: Supply, estimator: Estimator | None
) -> Encoded:
    try:
        if piece.crashes >= MAX_CRASHES:
            raise VideoError(f"It hung or crashed a worker {piece.crashes} times.")
        file = job.videos / piece.video
        # The later pieces of a long video would otherwise each download the whole of it.
        with (
            unreadable_as_video_error(),
            local_video(file.cached() if piece.start else file) as path,
        ):
            encoded = _encode_piece(job, piece, path, supply, estimator)
            # Other pictures must never be stored under this content.
            is_file_here = isinstance(file, LocalLocation) and path.is_file()
            if is_file_here and piece.modified_ns not in (0, path.stat().st_mtime_ns):
                return _failure(job, piece, "It changed while it was being extracted.", False)
            return encoded
    except VideoError as error:
        # Granting permission changes nothing by which a later job would know to try again.
        return _failure(job, piece, str(error), not isinstance(error.__context__, PermissionError))


def _failure(job: Extraction, piece: Piece, reason: str, is_remembered: bool) -> Encoded:
    segment = Segment(piece.video, piece.content, job.planned_ns, error=reason)
    if FRAMES not in piece.layers:
        # Frames that are stored already stay good for other flow methods, and for another try.
        return Encoded(segment, {layer: [] for layer in piece.layers})
    modified_ns = piece.modified_ns if is_remembered else None
    return Encoded(segment._replace(modified_ns=modified_ns), {FRAMES: []})


def _encode_piece(
    job: Extraction, piece: Piece, path: Path, supply: Supply, estimator: Estimator | None
) -> Encoded:
    with exit_if_stalled(job.stall_seconds):
        info = probe(path, job.frames)
    followers = piece.followers(info.estimated_frames)
    if followers:
        supply.add(followers)

    times: list[float] = []
    rows = encode_rows(_decode(job, piece, path, times), piece.start, piece.layers, estimator)
    if piece.start == 0:
        require_two_frames(len(times))
    last = len(times) <= SEGMENT_FRAMES
    if not last and not followers and (unforeseen := piece.followers(piece.start + len(times))):
        supply.add(unforeseen)  # The header understated the length.
    segment = Segment(piece.video, piece.content, job.planned_ns, piece.start, last=last)
    segment = segment._replace(width=info.width, height=info.height, fps=info.fps)
    return Encoded(segment, rows, times[:SEGMENT_FRAMES])


def _decode(job: Extraction, piece: Piece, path: Path, times: list[float]) -> Iterator[np.ndarray]:
    """The frames that the piece needs, while their times are added to `times`."""
    stop = piece.start + frames_needed(piece.layers)
    frames = read_timed_frames(path, job.frames, piece.start, stop)
    # Where seeking is unsafe, the first batch waits for all the frames before it.
    patience = job.stall_seconds * (1 + piece.start / SEGMENT_FRAMES)
    while True:
        with exit_if_stalled(patience):
            batch = list(islice(frames, _FRAMES_A_WATCH))
        if not batch:
            return
        for seconds, frame in batch:
            times.append(seconds)
            yield frame
        patience = job.stall_seconds
