"""What an extraction still has to compute."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from twostream.datasets.catalog import Video
from twostream.store.layers import FRAMES, Layer
from twostream.store.reader import Store
from twostream.store.shard import SEGMENT_FRAMES

_FURTHEST = 1000 * SEGMENT_FRAMES  # how far ahead a header's frame count is believed


class Piece(NamedTuple):
    """One segment of one video, to be computed for some layers."""

    video: str
    source: str
    start: int
    layers: tuple[Layer, ...]
    weight: float  # the bytes of the file that it stands for, as a guess at the work
    known_until: int  # segments that start after this are neither stored nor planned
    crashes: int = 0

    def followers(self, total_frames: int) -> list["Piece"]:
        """The unplanned pieces after this one, if the video has so many frames."""
        starts = range(
            self.start + SEGMENT_FRAMES, min(total_frames, _FURTHEST + self.start), SEGMENT_FRAMES
        )
        if self.start < self.known_until or not starts:
            return []
        weight = self.weight / (len(starts) + 1)
        return [
            self._replace(start=start, weight=weight, known_until=starts[-1]) for start in starts
        ]


def source_of(video: Video) -> str:
    """Changes when the file does."""
    return f"{video.size}-{video.modified_ns}"


def plan(store: Store, videos: Iterable[Video], layers: Sequence[Layer]) -> list[Piece]:
    """The missing segments of new, changed and unfinished videos, largest file first."""
    frames = store.index(FRAMES)
    indexes = [store.index(layer) for layer in layers]
    every_layer = tuple(layers)
    pieces = []
    for video in videos:
        source, newest = source_of(video), frames.newest(video.id)
        if newest is None and not any(video.id in index.videos for index in indexes):
            pieces.append(Piece(video.id, source, 0, every_layer, video.size, 0))
            continue
        is_current = newest is not None and newest.source == source
        if newest and is_current and newest.error:
            continue
        missing = [
            # Storing frames is what makes a version current, even one that was stored before.
            index.missing_starts(video.id, source) if is_current or index is not frames else [0]
            for index in indexes
        ]
        starts = sorted(set().union(*missing))
        if not starts:
            continue
        stored = (start for index in indexes for start in index.segments(video.id, source))
        known_until = max(*starts, *stored, 0)
        for start in starts:
            needed = tuple(
                layer for layer, gaps in zip(layers, missing, strict=True) if start in gaps
            )
            weight = video.size / len(starts)
            pieces.append(Piece(video.id, source, start, needed, weight, known_until))
    return sorted(pieces, key=lambda piece: -piece.weight)


def failures_in_job(
    store: Store, videos: Iterable[str], layers: Sequence[Layer], planned_ns: int
) -> dict[str, str]:
    """Why the job planned at that time gave up on each of these videos, if it did."""
    return {
        video: segment.error
        for video in videos
        for layer in layers
        for segment, _, _ in store.index(layer).videos.get(video, ())
        if segment.error and segment.planned_ns == planned_ns
    }
