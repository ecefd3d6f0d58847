"""The sizes, checksums and times of a layer's rows, read from each commit record once."""

import mmap
from collections.abc import Mapping
from functools import lru_cache

import numpy as np
import pyarrow as pa

from twostream.store.shard import RowDetails, Segment, Shard

_ROWS_KEPT = 2**27  # at 8 bytes each, or 16 with times
_RECENT_SHARDS = 128
_UNREAD, _READ, _READ_WITH_TIMES = range(3)


class LayerDetails:
    """What one process reads, those forked from it have too, since the memory is shared.

    Shards are read at random, so the first ones have a fixed place and none makes way. Of the
    others, only the latest few are remembered.
    """

    def __init__(self, segments: pa.Table, shards: Mapping[Shard, range]) -> None:
        """`shards` gives the rows of the table that each one's record has."""
        self._shards, self._offsets = shards, segments["offset"].to_numpy()
        self._starts = np.append(0, segments["rows"].to_numpy().cumsum(dtype=np.int64))
        rows = min(int(self._starts[-1]), _ROWS_KEPT)
        self._sizes, self._crc32s = _shared(rows, np.int32), _shared(rows, np.uint32)
        self._times, self._states = _shared(rows, np.float64), _shared(len(segments), np.uint8)
        self._recent = lru_cache(_RECENT_SHARDS)(Shard.read_details)

    def has(self, shard: Shard) -> bool:
        """Whether its record is certain to need no reading."""
        return self._states[self._shards[shard][-1]] != _UNREAD

    def load(self, shard: Shard) -> None:
        """It takes no lock, because two that race write the same values."""
        if not self._has_place(shard):
            self._recent(shard)
        elif not self.has(shard):
            details = shard.read_details()
            for segment in self._shards[shard]:
                sizes, crc32s, times = details[self._offsets[segment]]
                rows = slice(*self._starts[segment : segment + 2])
                self._sizes[rows], self._crc32s[rows] = sizes, crc32s
                if times is not None:
                    self._times[rows] = times
                self._states[segment] = _READ if times is None else _READ_WITH_TIMES

    def of(self, segment: Segment, shard: Shard) -> RowDetails:
        if not self._has_place(shard):
            return self._recent(shard)[segment.offset]
        self.load(shard)
        own = self._shards[shard]
        at = own.start + (self._offsets[own.start : own.stop] == segment.offset).argmax()
        rows = slice(*self._starts[at : at + 2].tolist())
        times = self._times[rows] if self._states[at] == _READ_WITH_TIMES else None
        return RowDetails(self._sizes[rows], self._crc32s[rows], times)

    def _has_place(self, shard: Shard) -> bool:
        return self._starts[self._shards[shard].stop] <= len(self._sizes)


def _shared(count: int, dtype: type) -> np.ndarray:
    """Zeros, which take up memory only where they are used."""
    return np.frombuffer(mmap.mmap(-1, count * np.dtype(dtype).itemsize + 1), dtype, count)
