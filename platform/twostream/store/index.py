"""Which segments a layer holds, from its commit records."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from twostream.storage import Entry, Location
from twostream.store.shard import SEGMENT_FRAMES, Record, Segment, Shard

SUMMARY_AFTER_RECORDS = 256
_COLUMNS = (*Segment._fields, "position", "commit", "shard_size")

Columns = dict[str, list[Any]]
"""A row for each segment. As lists they take a third of the memory that records would."""


class Placed(NamedTuple):
    """A segment, and where it is."""

    segment: Segment
    shard: Shard
    position: int  # among the shard's segments


class LayerIndex:
    """A video may appear more than once: in older versions, or from two jobs that raced.

    Reading a large layer's records one by one takes minutes, so `index.parquet` sums them up. The
    records remain the truth: it counts only for those that have not changed since it was written.
    """

    def __init__(self, root: Location) -> None:
        self.root = root
        self.commits: dict[Shard, Entry] = {
            Shard(root, entry.path.removesuffix(".parquet")): entry
            for entry in sorted((root / "commits").walk())
            if entry.path.endswith(".parquet") and not entry.path.startswith(".")
        }
        shards = {
            f"{shard.name} {entry.size} {entry.modified_ns}": shard
            for shard, entry in self.commits.items()
        }
        self._summary = root / "index.parquet"
        self._columns = columns = _read_summary(self._summary, list(shards))
        self._unsummed = sorted(shards.keys() - columns["commit"])
        with ThreadPoolExecutor(16) as pool:
            records = pool.map(_read, (shards[commit] for commit in self._unsummed))
            for commit, record in zip(self._unsummed, records, strict=True):
                if record is not None:
                    _append(columns, commit, record)
        sizes = dict(zip(columns["commit"], columns["shard_size"], strict=True))
        # Of the shards whose record can be read.
        self.shard_sizes = {shards[commit]: size for commit, size in sizes.items()}
        self.videos = _Videos(columns, shards)

    def update_summary(self) -> None:
        """Only once that saves readers some time, and only if the store can be written to."""
        if len(self._unsummed) >= SUMMARY_AFTER_RECORDS:
            with suppress(OSError), self._summary.writing() as path:
                table = pa.table(self._columns)
                pq.write_table(table, path, compression="zstd", write_page_checksum=True)
            self._unsummed = []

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
        if self.videos.is_one_segment(video, source):
            return []
        present = self.segments(video, source)
        ends = [start for start, placed in present.items() if placed.segment.last]
        end = min(ends) if ends else max(present, default=-SEGMENT_FRAMES) + SEGMENT_FRAMES
        return [start for start in range(0, end + 1, SEGMENT_FRAMES) if start not in present]


class _Videos(Mapping[str, list[Placed]]):
    def __init__(self, columns: Columns, shards: Mapping[str, Shard]) -> None:
        self._columns, self._shards = columns, shards
        self._segment_columns = [columns[name] for name in Segment._fields]
        self._last_rows: dict[str, int] = {}
        self._earlier_rows: dict[str, list[int]] = defaultdict(list)  # most videos have none
        for row, video in enumerate(columns["video"]):
            if video in self._last_rows:
                self._earlier_rows[video].append(self._last_rows[video])
            self._last_rows[video] = row

    def is_one_segment(self, video: str, source: str) -> bool:
        """Whether this version is whole in one segment: the usual case, and quick to tell."""
        row, columns = self._last_rows.get(video), self._columns
        return (
            row is not None
            and columns["source"][row] == source
            and columns["last"][row]
            and not (columns["start"][row] or columns["error"][row])
        )

    def __getitem__(self, video: str) -> list[Placed]:
        return [
            Placed(
                Segment._make([column[row] for column in self._segment_columns]),
                self._shards[self._columns["commit"][row]],
                self._columns["position"][row],
            )
            for row in (*self._earlier_rows.get(video, ()), self._last_rows[video])
        ]

    def __contains__(self, video: object) -> bool:
        return video in self._last_rows

    def __iter__(self) -> Iterator[str]:
        return iter(self._last_rows)

    def __len__(self) -> int:
        return len(self._last_rows)


def _read_summary(file: Location, commits: list[str]) -> Columns:
    """Its rows for these commits; none if it is missing or damaged."""
    if len(commits) >= SUMMARY_AFTER_RECORDS:
        with suppress(OSError, KeyError, pa.ArrowException):
            import pyarrow.compute as pc

            content = pa.BufferReader(file.read_bytes())
            table = pq.ParquetFile(content, page_checksum_verification=True).read()
            table = table.filter(pc.is_in(table["commit"], pa.array(commits)))
            return {name: _as_list(table[name]) for name in _COLUMNS}
    return {name: [] for name in _COLUMNS}


def _as_list(column: pa.ChunkedArray) -> list[Any]:
    """In which equal values are one object."""
    encoded = column.combine_chunks().dictionary_encode(null_encoding="encode")
    return np.array(encoded.dictionary.to_pylist(), object)[encoded.indices.to_numpy()].tolist()


def _append(columns: Columns, commit: str, record: Record) -> None:
    count = len(record.segments)
    added = *zip(*record.segments, strict=True), range(count), [commit] * count
    for name, values in zip(_COLUMNS, (*added, [record.size] * count), strict=True):
        columns[name] += values


def _read(shard: Shard) -> Record | None:
    try:
        return shard.read_record()
    except (FileNotFoundError, pa.ArrowInvalid):
        return None
