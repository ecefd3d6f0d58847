"""One sample's frames and fields, whether they come from a store or from a file."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from twostream.datasets.sample import Sample
from twostream.sampling.config import FlowInput, FrameInput, sources
from twostream.sampling.timing import Timing
from twostream.sampling.views import View
from twostream.storage import Location
from twostream.store import codec
from twostream.store.codec import Blob, QuantisedField
from twostream.store.layers import FRAMES, Layer, Source
from twostream.store.reader import Store
from twostream.store.video import StoredVideo

ReadRows = Callable[[Source, Sequence[int]], Sequence[Blob]]
Rows = Mapping[Source, Collection[int]]


class Clip:
    """It keeps the rows last asked for, so views in order of time decode each row once."""

    def __init__(self, timing: Timing, height: int, read: ReadRows) -> None:
        self.timing, self.height, self._read = timing, height, read
        self._decoded: dict[Source, dict] = {"frames": {}, "forward": {}, "backward": {}}

    def with_timing(self, timing: Timing) -> "Clip":
        """Another stretch of the same video."""
        return Clip(timing, self.height, self._read)

    def with_blobs(self, blobs: dict[tuple[Source, int], Blob]) -> "Clip":
        """The same, with these rows already read."""

        def read(source: Source, rows: Sequence[int]) -> Sequence[Blob]:
            if all((source, row) in blobs for row in rows):
                return [blobs[source, row] for row in rows]
            return self._read(source, rows)

        return Clip(self.timing, self.height, read)

    def frames(self, rows: Sequence[int]) -> list[np.ndarray]:
        """uint8 [H,W,3] each."""
        frames = self._decode("frames", set(rows), codec.decode_frame)
        return [frames[row] for row in rows]

    def fields(self, direction: Source, rows: Collection[int]) -> dict[int, QuantisedField]:
        return self._decode(direction, rows, codec.decode_field)

    def _decode(self, source: Source, rows: Collection[int], decode: Callable) -> dict:
        known = {row: each for row, each in self._decoded[source].items() if row in rows}
        if new := sorted(row for row in rows if row not in known):
            known.update(zip(new, map(decode, self._read(source, new)), strict=True))
        self._decoded[source] = known
        return known


@dataclass(frozen=True)
class ClipSource:
    """A store as one model reads it. It can be sent to workers."""

    root: Location
    flow_layers: Mapping[Source, Layer]
    fps: float | None  # the model's
    cache_shards: bool = False

    @cached_property
    def store(self) -> Store:
        return Store(self.root, self.cache_shards)

    @cached_property
    def layers(self) -> dict[Source, Layer]:
        return {"frames": FRAMES, **self.flow_layers}

    def only_for(self, snippets: Iterable[FrameInput]) -> "ClipSource":
        """Without flow if they read none, so that its index is never opened."""
        if any(sources(snippet) != ("frames",) for snippet in snippets):
            return self
        return replace(self, flow_layers={})

    def prepare_for_forks(self) -> None:
        """Open the indexes here, once for all the processes that are forked from now on."""
        for layer in self.layers.values():
            self.store.index(layer).prepare_for_forks()

    def clip(self, sample: Sample, video: StoredVideo | None = None) -> Clip:
        """`video` is the sample's, if the caller has it already."""
        video = video or self.store.video(sample.content)
        return stored_clip(video, self.flow_layers, self.fps, sample.start, sample.end)


def rows_needed(
    snippets: Iterable[FrameInput], views: Sequence[View], timing: Timing
) -> dict[Source, set[int]]:
    """The stored rows from which these views are made."""
    needed: dict[Source, set[int]] = defaultdict(set)
    for snippet in snippets:
        for moment in {view.moment for view in views}:
            if isinstance(snippet, FlowInput):
                for motion in timing.motions(snippet, moment):
                    needed[motion.direction].update(motion.rows)
            else:
                needed["frames"].update(timing.frames(snippet, moment))
    return needed


def stored_clip(
    video: StoredVideo,
    flow_layers: Mapping[Source, Layer],
    fps: float | None,
    start: float = 0,
    end: float | None = None,
) -> Clip:
    seconds = video.num_frames if video.times is None else video.times
    timing = Timing.of(seconds, fps, step_of(flow_layers), start, end)
    layers = {"frames": FRAMES, **flow_layers}
    return Clip(timing, video.size[0], lambda source, rows: video.blobs(layers[source], rows))


def step_of(flow_layers: Mapping[Source, Layer]) -> int:
    return next((layer.step for layer in flow_layers.values()), 1)
