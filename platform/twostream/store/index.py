"""Which segments a layer holds, from its commit records."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pyarrow as pa

from twostream.storage import Entry, Location
from twostream.store.shard import SEGMENT_FRAMES, Record, Segment, Shard


class Placed(NamedTuple):
    """A segment, and where it is."""

    segment: Segment
    shard: Shard
    position: int  # among the shard's segments


class LayerIndex:
    """A video may appear more than once: in older versions, or from two jobs that raced."""

    def __init__(self, root: Location) -> None:
        self.root = root
        self.commits: dict[Shard, Entry] = {
            Shard(root, entry.path.removesuffix(".parquet")): entry
            for entry in sorted((root / "commits").walk())
            if entry.path.endswith(".parquet") and not entry.path.startswith(".")
        }
        self.shard_sizes: dict[Shard, int] = {}  # of the shards whose record can be read
        self.videos: dict[str, list[Placed]] = defaultdict(list)
        with ThreadPoolExecutor(16) as pool:
            for shard, record in zip(self.commits, pool.map(_read, self.commits), strict=True):
                if record is not None:
                    self.shard_sizes[shard] = record.size
                    for position, segment in enumerate(record.segments):
                        self.videos[segment.video].append(Placed(segment, shard, position))

    def newest(self, video: str) -> Segment | None:
        """A segment of the video's current version; the one with an error, if any has."""
        placed = self.videos.get(video)
        if not placed:
            return None
        if len(placed) == 1:
            return placed[0].segment
        newest = max((each.segment for each in placed), key=lambda segment: segment.planned_ns)
        failures = (s for s, _, _ in placed if s.error and s.source == newest.source)
        return next(failures, newest)

    def segments(self, video: str, source: str) -> dict[int, Placed]:
        """The segments of one version of a video, by their start."""
        return {
            placed.segment.start: placed
            for placed in self.videos.get(video, ())
            if placed.segment.source == source and not placed.segment.error
        }

    def missing_starts(self, video: str, source: str) -> list[int]:
        """The starts of the segments known to be missing; none if the video is whole."""
        present = self.segments(video, source)
        ends = [start for start, placed in present.items() if placed.segment.last]
        end = min(ends) if ends else max(present, default=-SEGMENT_FRAMES) + SEGMENT_FRAMES
        return [start for start in range(0, end + 1, SEGMENT_FRAMES) if start not in present]


def _read(shard: Shard) -> Record | None:
    try:
        return shard.read_record()
    except (FileNotFoundError, pa.ArrowInvalid):
        return None
