"""One video's rows in a store."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np

from twostream.errors import InputError
from twostream.store import codec
from twostream.store.codec import Blob
from twostream.store.index import LayerIndex, Placed
from twostream.store.layers import FRAMES, Layer
from twostream.store.ranges import RowRange, read_ranges, row_range
from twostream.store.shard import SEGMENT_FRAMES
from twostream.store.span import frames_in_span


class StoredVideo:
    """A video whose frames are all in the store. `Store.video` and `Store.named` give one."""

    def __init__(
        self, content: str, title: str, index: Callable[[Layer], LayerIndex], cache_shards: bool
    ) -> None:
        self.content, self._title = content, title
        self._index, self._cache_shards = index, cache_shards
        self._chains: dict[Layer, list[Placed]] = {}
        chain = self.chain(FRAMES)
        first, last = chain[0].segment, chain[-1].segment
        self.num_frames = last.start + last.rows
        self.fps = first.fps  # 0 if it was imported
        self.size = first.height, first.width

    @cached_property
    def times(self) -> np.ndarray | None:
        """float64 [N]: each frame's time in seconds after the first. None without a rate."""
        if not self.fps:
            return None
        times = np.arange(self.num_frames) / self.fps  # Format 1 recorded none.
        for placed in self.chain(FRAMES):
            if (recorded := self._index(FRAMES).details.of(*placed).times) is not None:
                times[placed.segment.start :][: len(recorded)] = recorded
        return times

    def frames_between(self, start: float, end: float | None) -> range:
        """The frames that appear from `start` until before `end`, in seconds; at least two."""
        if not start and end is None:
            return range(self.num_frames)
        if self.times is None:
            raise InputError("An imported video has no frame rate, so it has no spans in seconds.")
        frames = frames_in_span(self.times, start, end)
        first = min(frames.start, self.num_frames - 2)
        return range(first, max(frames.stop, first + 2))

    def ranges(self, layer: Layer, rows: Iterable[int]) -> list[RowRange]:
        """Where the rows lie: a range for each run of neighbours at the layer's step."""
        chain, index, rising = self.chain(layer), self._index(layer), sorted(set(rows))
        self._require_rows(layer, rising)
        ranges = []
        for first, last in _runs(rising, layer.step):
            number, within = divmod(first, SEGMENT_FRAMES)
            ranges.append(row_range(index, chain[number], slice(within, within + last - first + 1)))
        return ranges

    def blobs(self, layer: Layer, rows: Iterable[int]) -> list[Blob]:
        """The encoded rows, with one read for each of their ranges."""
        wanted = [int(row) for row in rows]
        found: dict[int, Blob] = {}
        for each in self.ranges(layer, wanted):
            found.update(enumerate(read_ranges([each], self._cache_shards)[each], each.first_row))
        return [found[row] for row in wanted]

    def frames(self, indices: Iterable[int]) -> np.ndarray:
        """uint8 RGB [n,H,W,3]."""
        frames = [codec.decode_frame(blob) for blob in self.blobs(FRAMES, indices)]
        return np.stack(frames) if frames else np.empty((0, *self.size, 3), np.uint8)

    def flow(self, layer: Layer, indices: Iterable[int]) -> np.ndarray:
        """float32 [n,H,W,2] in pixels a frame: a field that spans frames is shared among them."""
        wanted = [int(index) for index in indices]
        self._require_rows(layer, wanted)
        if not wanted:
            return np.empty((0, *self.size, 2), np.float32)
        rows = np.array(wanted) // layer.step * layer.step
        fields = codec.decode_fields(self.blobs(layer, rows), self.size)
        if layer.step > 1:
            fields /= np.minimum(self.num_frames - 1 - rows, layer.step)[:, None, None, None]
        return fields

    def _require_rows(self, layer: Layer, rows: Sequence[int]) -> None:
        last = self.chain(layer)[-1].segment
        count = last.start + last.rows
        if outside := [row for row in rows if not 0 <= row < count]:
            raise IndexError(
                f"{self._title} has rows 0 to {count - 1} in {layer.name}, not {outside[0]}"
            )

    def chain(self, layer: Layer) -> list[Placed]:
        """Its segments in the layer, from the first to the last."""
        if not (chain := self._chains.get(layer) or self._index(layer).chain(self.content)):
            raise InputError(
                f"The layer {layer.name} lacks all or part of {self._title!r}; "
                "`twostream extract` computes what is missing."
            )
        self._chains[layer] = chain
        return chain


def _runs(rows: Sequence[int], step: int) -> Iterator[tuple[int, int]]:
    """The first and last of each run of rising rows that lie in one segment, a step apart."""
    first = 0
    for at, row in enumerate(rows, 1):
        segment_end = (row // SEGMENT_FRAMES + 1) * SEGMENT_FRAMES
        if at == len(rows) or rows[at] > min(row + step, segment_end - 1):
            yield rows[first], row
            first = at
