"""Reading frames and flow from a store, at random."""

import os
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from twostream.errors import InputError, JobError, did_you_mean
from twostream.storage import Location, locate
from twostream.store import codec
from twostream.store.codec import Blob
from twostream.store.index import LayerIndex, Placed
from twostream.store.layers import FRAMES, Direction, Layer
from twostream.store.shard import LENGTH_PREFIX_BYTES, SEGMENT_FRAMES, Shard
from twostream.video.config import FrameConfig

FORMAT = 1

_row_positions = lru_cache(maxsize=1024)(Shard.read_positions)


def open_store(uri: str | os.PathLike[str] | Location) -> "Store":
    """The store in a folder or under an `s3://` prefix, as it is now."""
    return Store(locate(uri))


def is_store(root: Location) -> bool:
    return (root / "store.json").is_file()


class Store:
    """Frames and flow by video id. A video of N frames has N-1 fields."""

    def __init__(self, root: Location, cache_shards: bool = False) -> None:
        """`cache_shards` keeps remote shards on the local disk, for reading them many times."""
        if not is_store(root):
            raise InputError(f"There is no store at {root}; `twostream extract` makes one.")
        about = (root / "store.json").read_json()
        if about["format"] > FORMAT:
            raise InputError(
                f"The store at {root} has format {about['format']}, but this version of "
                f"twostream reads only up to format {FORMAT}; upgrade twostream."
            )
        self.root, self._cache_shards = root, cache_shards
        self.frame_config = FrameConfig(**about["frames"])
        self._indexes: dict[str, LayerIndex] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self.root, self._cache_shards)  # the index is not worth sending

    @cached_property
    def flow_layers(self) -> list[Layer]:
        files = (self.root / name / "layer.json" for name in self.root.folders())
        layers = (Layer(**file.read_json()) for file in files if file.is_file())
        return [layer for layer in layers if layer.flow]

    @cached_property
    def ids(self) -> list[str]:
        """The videos whose frames are all here, sorted."""
        return sorted(video for video in self.index(FRAMES).videos if self.holds(FRAMES, video))

    @property
    def failures(self) -> dict[str, str]:
        """Why each unusable video was set aside."""
        index = self.index(FRAMES)
        newest = map(index.newest, sorted(index.videos))
        return {segment.video: segment.error for segment in newest if segment and segment.error}

    def num_frames(self, video: str) -> int:
        return _row_count(self._segments(FRAMES, video))

    def fps(self, video: str) -> float:
        return self._segments(FRAMES, video)[0].segment.fps

    def frames(self, video: str, indices: Iterable[int]) -> np.ndarray:
        """uint8 RGB [n,H,W,3]."""
        blobs = self.blobs(FRAMES, video, indices)
        if not blobs:
            return np.empty((0, *self._size(video), 3), np.uint8)
        return np.stack([codec.decode_frame(blob) for blob in blobs])

    def flow(
        self,
        video: str,
        indices: Iterable[int],
        method: str | None = None,
        direction: Direction = "forward",
    ) -> np.ndarray:
        """float32 [n,H,W,2], (x right, y down) in the frames' pixels.

        Field t leads from frame t to t+1; backward, from t+1 to t. With several flow layers,
        `method` says which: a flow method or a layer's name.
        """
        blobs = self.blobs(self.flow_layer(method, direction), video, indices)
        if not blobs:
            return np.empty((0, *self._size(video), 2), np.float32)
        return codec.decode_fields(blobs)

    def flow_layer(self, method: str | None = None, direction: Direction = "forward") -> Layer:
        matches = [
            layer
            for layer in self.flow_layers
            if layer.flow
            and layer.direction == direction
            and (method in (None, layer.flow["method"]) or method == layer.name)
        ]
        if len(matches) != 1:
            names = ", ".join(layer.name for layer in self.flow_layers) or "none"
            raise InputError(
                f"{len(matches)} {direction} flow layers match method={method!r}; pass a method "
                f"or a layer name that picks one (the store has: {names})."
            )
        return matches[0]

    def require_frames(self, wanted: FrameConfig) -> None:
        for key, stored in self.frame_config:
            if getattr(wanted, key) != stored:
                raise InputError(
                    f"The store at {self.root} was made with data.{key}={stored}, "
                    f"not {getattr(wanted, key)}; use its setting, or another store."
                )

    def index(self, layer: Layer) -> LayerIndex:
        name = layer.name
        if name not in self._indexes:
            self._indexes[name] = LayerIndex(self.root / name)
        return self._indexes[name]

    def holds(self, layer: Layer, video: str) -> bool:
        """Whether the layer has the whole of the video's current version."""
        newest = self.index(FRAMES).newest(video)
        if newest is None or newest.error:
            return False
        return not self.index(layer).missing_starts(video, newest.source)

    def blobs(self, layer: Layer, video: str, indices: Iterable[int]) -> list[Blob]:
        """The encoded rows, with one read for each run of neighbours."""
        segments = self._segments(layer, video)
        wanted = [int(index) for index in indices]
        distinct, count = sorted(set(wanted)), _row_count(segments)
        if outside := [index for index in distinct if not 0 <= index < count]:
            raise IndexError(f"{video} has rows 0 to {count - 1} in {layer.name}, not {outside[0]}")
        found: dict[int, Blob] = {}
        runs = groupby(enumerate(distinct), lambda at: (at[1] - at[0], at[1] // SEGMENT_FRAMES))
        for (_, number), members in runs:
            run = [index for _, index in members]
            rows = _read_rows(
                segments[number], run[0] % SEGMENT_FRAMES, len(run), self._cache_shards
            )
            found.update(zip(run, rows, strict=True))
        return [found[index] for index in wanted]

    def _size(self, video: str) -> tuple[int, int]:
        first = self._segments(FRAMES, video)[0].segment
        return first.height, first.width

    def _segments(self, layer: Layer, video: str) -> list[Placed]:
        newest = self.index(FRAMES).newest(video)
        if newest is None:
            hint = did_you_mean(video, self.ids[:10_000])
            raise InputError(f"The store at {self.root} has no video {video!r}{hint}")
        if newest.error:
            raise InputError(f"The video {video!r} was set aside: {newest.error}")
        present = self.index(layer).segments(video, newest.source)
        chain: list[Placed] = []
        while not (chain and chain[-1].segment.last):
            if (placed := present.get(len(chain) * SEGMENT_FRAMES)) is None:
                raise InputError(
                    f"The layer {layer.name} lacks all or part of {video!r}; "
                    "`twostream extract` computes what is missing."
                )
            chain.append(placed)
        return chain


def _row_count(segments: Sequence[Placed]) -> int:
    return segments[-1].segment.start + segments[-1].segment.rows


def _read_rows(placed: Placed, first: int, count: int, cached: bool) -> list[memoryview]:
    shard = placed.shard
    positions = _row_positions(shard)[placed.position]
    bounds = positions.bounds[first : first + count + 1].tolist()
    try:
        file = shard.data.cached() if cached else shard.data
        content = memoryview(file.read_range(bounds[0], bounds[-1] - bounds[0]))
    except FileNotFoundError:
        content = memoryview(b"")
    rows = [
        content[start - bounds[0] + LENGTH_PREFIX_BYTES : stop - bounds[0]]
        for start, stop in pairwise(bounds)
    ]
    if [zlib.crc32(row) for row in rows] != positions.crc32s[first : first + count].tolist():
        with suppress(OSError):  # the store may be read-only
            shard.damage_report.write_bytes(b"")
        raise JobError(f"The shard {shard.data} is damaged; `twostream extract` mends it.")
    return rows
