"""Fetching the rows of the samples to come, for training, validation and the pass over videos.

A sample goes through three steps, each well before the next: the commit records of its shards are
read, then its rows are fetched, and then the caller gets its clip. Threads only wait for storage.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar
from weakref import WeakValueDictionary

from twostream.datasets.sample import Sample
from twostream.sampling.clip import Clip, ClipSource, Rows
from twostream.sampling.timing import Timing
from twostream.store.codec import Blob
from twostream.store.layers import Source
from twostream.store.ranges import MAX_GAP_BYTES, RowRange, merged, read_ranges
from twostream.store.shard import Shard
from twostream.store.video import StoredVideo

T = TypeVar("T")

BYTES_AHEAD = 64 * 2**20
REQUESTS_AT_ONCE = 32
_SAMPLES_OPENED_AHEAD = 64
_GROUPS_AHEAD = 4  # Ranges are requested a group at a time, so that neighbours can be merged.


class Wanted(NamedTuple):
    clips: ClipSource
    sample: Sample
    rows: Callable[[Timing], Rows]  # Any others that the clip is asked for are read only then.


def read_ahead(
    items: Iterable[T], wanted: Callable[[T], Wanted], bytes_ahead: int = BYTES_AHEAD
) -> Generator[tuple[T, Clip], None, None]:
    """Each item with its clip, in order. It holds about `bytes_ahead`, or two samples if more."""
    pool = ThreadPoolExecutor(REQUESTS_AT_ONCE, "read-ahead")
    queue: deque[_Planned[T]] = deque()
    group: list[_Planned[T]] = []
    held = grouped = 0
    try:
        for planned in _plans(items, wanted, pool):
            queue.append(planned)
            group.append(planned)
            held, grouped = held + planned.size, grouped + planned.size
            if grouped * _GROUPS_AHEAD >= bytes_ahead:
                _request(group, pool)
                group, grouped = [], 0
            while held > bytes_ahead and len(queue) > 1:
                held -= queue[0].size
                yield queue.popleft().arrived()
        _request(group, pool)
        group.clear()
        while queue:
            yield queue.popleft().arrived()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def ahead(items: Iterable[T], count: int) -> Iterator[T]:
    """The same items, each given only once the next `count` have been made."""
    queue: deque[T] = deque()
    for item in items:
        queue.append(item)
        if len(queue) > count:
            yield queue.popleft()
    while queue:
        yield queue.popleft()


@dataclass
class _Planned(Generic[T]):
    item: T
    clip: Clip  # It reads on demand.
    ranges: list[tuple[Source, RowRange]]
    cached: bool
    size: int  # the most bytes that it can come to hold
    requests: list[Future[dict[RowRange, list[Blob]]]] = field(default_factory=list)

    def arrived(self) -> tuple[T, Clip]:
        blobs = {
            (source, row): blob
            for (source, each), request in zip(self.ranges, self.requests, strict=True)
            for row, blob in enumerate(request.result()[each], each.first_row)
        }
        return self.item, self.clip.with_blobs(blobs)


def _plans(
    items: Iterable[T], wanted: Callable[[T], Wanted], pool: Executor
) -> Iterator[_Planned[T]]:
    loading: WeakValueDictionary[Shard, Future[None]] = WeakValueDictionary()

    def open_video(item: T) -> tuple[T, Wanted, StoredVideo, list[Future[None]]]:
        own, records = wanted(item), []
        video = own.clips.store.video(own.sample.content)
        for layer in own.clips.layers.values():
            details = own.clips.store.index(layer).details
            for _, shard in video.chain(layer):
                if not details.has(shard):
                    loading[shard] = record = loading.get(shard) or pool.submit(details.load, shard)
                    records.append(record)
        return item, own, video, records

    for item, own, video, records in ahead(map(open_video, items), _SAMPLES_OPENED_AHEAD):
        for record in records:
            record.result()
        clip, layers = own.clips.clip(own.sample, video), own.clips.layers
        ranges = [
            (source, each)
            for source, rows in own.rows(clip.timing).items()
            for each in video.ranges(layers[source], rows)
        ]
        size = sum(each.stop - each.start + MAX_GAP_BYTES for _, each in ranges) or MAX_GAP_BYTES
        size += 2 * clip.timing.times.nbytes  # In a long recording, the times outweigh the rows.
        yield _Planned(item, clip, ranges, own.clips.cache_shards, size)


def _request(group: Sequence[_Planned], pool: Executor) -> None:
    cached, requests = all(planned.cached for planned in group), {}
    for ranges in merged(each for planned in group for _, each in planned.ranges):
        requests.update(dict.fromkeys(ranges, pool.submit(read_ranges, ranges, cached)))
    for planned in group:
        planned.requests = [requests[each] for _, each in planned.ranges]
