"""Rows as ranges of a shard's bytes, and reading them in few requests."""

import zlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from twostream.errors import JobError
from twostream.store.codec import Blob
from twostream.store.index import LayerIndex, Placed
from twostream.store.shard import LENGTH_PREFIX_BYTES, Shard

MAX_GAP_BYTES = 2**16  # Reading so many unwanted bytes costs less than another request.
_MAX_MERGED_BYTES = 2**22


class RowRange(NamedTuple):
    """Consecutive rows of one segment."""

    shard: Shard
    start: int  # in the shard's bytes
    stop: int
    first_row: int  # in the video
    sizes: tuple[int, ...]
    crc32s: tuple[int, ...]
    shard_bytes: int

    def cut_from(self, content: bytes, start: int) -> list[Blob] | None:
        """Its rows, from the shard's bytes from `start` on. None if one fails its checksum."""
        rows: list[Blob] = []
        view, end = memoryview(content), self.start - start
        for size in self.sizes:
            end += LENGTH_PREFIX_BYTES + size
            rows.append(view[end - size : end])
        return rows if tuple(map(zlib.crc32, rows)) == self.crc32s else None


def row_range(index: LayerIndex, placed: Placed, span: slice) -> RowRange:
    """Some of a segment's rows."""
    (segment, shard), (sizes, crc32s, _) = placed, index.details.of(*placed)
    start = segment.offset + int(sizes[: span.start].sum()) + LENGTH_PREFIX_BYTES * span.start
    own, checks = tuple(sizes[span].tolist()), tuple(crc32s[span].tolist())
    stop = start + sum(own) + LENGTH_PREFIX_BYTES * len(own)
    first_row = segment.start + span.start
    return RowRange(shard, start, stop, first_row, own, checks, index.shard_sizes[shard])


def merged(ranges: Iterable[RowRange]) -> list[list[RowRange]]:
    """Neighbours that one request should read, in the order in which they are first needed."""
    order = {each: place for place, each in enumerate(dict.fromkeys(ranges))}
    requests: list[list[RowRange]] = []
    stop = 0
    for each in sorted(order, key=lambda each: (each.shard.name, each.start)):
        if (
            requests
            and each.shard == requests[-1][0].shard
            and each.start <= stop + MAX_GAP_BYTES
            and each.stop <= requests[-1][0].start + _MAX_MERGED_BYTES
        ):
            requests[-1].append(each)
            stop = max(stop, each.stop)
        else:
            requests.append([each])
            stop = each.stop
    return sorted(requests, key=lambda request: min(map(order.__getitem__, request)))


def read_ranges(ranges: Sequence[RowRange], cached: bool = False) -> dict[RowRange, list[Blob]]:
    """Rising ranges of one shard in one request, with each row checked against its CRC-32."""
    shard, start = ranges[0].shard, ranges[0].start
    size = max(each.stop for each in ranges) - start

    def cut(content: bytes) -> dict[RowRange, list[Blob]] | None:
        found = {each: rows for each in ranges if (rows := each.cut_from(content, start))}
        return found if len(found) == len(ranges) else None

    try:
        file = shard.data.cached() if cached else shard.data
        found = file.read_checked(start, size, ranges[0].shard_bytes, cut)
    except FileNotFoundError:
        raise JobError(f"The shard {shard.data} is gone; `twostream extract` mends it.") from None
    if found is None:
        shard.report_damage()
        raise JobError(f"The shard {shard.data} is damaged; `twostream extract` mends it.")
    return found
