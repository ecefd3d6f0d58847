"""Which segments a layer holds, from its commit records."""

import json
import operator
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from itertools import accumulate, groupby, pairwise, starmap
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from twostream.storage import Entry, Location
from twostream.store.details import LayerDetails
from twostream.store.shard import (
    SEGMENT_FRAMES,
    SEGMENT_SCHEMA,
    Segment,
    Shard,
    content_of,
    format_1_stamp,
    read_parquet,
    write_parquet,
)

SUMMARY_AFTER_RECORDS = 256
_RECORDS_AT_ONCE = 256


class Placed(NamedTuple):
    """A segment, and the shard that it is in. From an index, the segment may lack its `video`."""

    segment: Segment
    shard: Shard


class _Record(NamedTuple):
    """A commit record, whose segments are consecutive rows of the index's table."""

    version: str  # its name, size and modification time
    segments: int
    shard_size: int


class LayerIndex:
    """A layer's segments by content. Two jobs that raced may both have stored one.

    Reading a large layer's records one by one takes minutes, so `index.parquet` sums them up. The
    records remain the truth: it counts only for those that have not changed since it was written.
    The segments stay in an Arrow table, which takes a fraction of the memory of Python's objects.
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
        self._records, tables = _read_summary(self._summary, shards)
        self._unsummed = sorted(shards.keys() - {record.version for record in self._records})
        with ThreadPoolExecutor(16) as pool:
            for at in range(0, len(self._unsummed), _RECORDS_AT_ONCE):
                versions = self._unsummed[at : at + _RECORDS_AT_ONCE]
                read = pool.map(_read_segments, [shards[version] for version in versions])
                sound = {v: table for v, table in zip(versions, read, strict=True) if table}
                self._records += (
                    _Record(version, len(table), int(table.schema.metadata[b"size"]))
                    for version, table in sound.items()
                )
                tables.append(_joined(sound.values()).combine_chunks())
        self._table = _joined(tables)
        self._shards = [shards[record.version] for record in self._records]
        self._record_ends = list(accumulate(record.segments for record in self._records))
        # Only shards whose record can be read have a size.
        self.shard_sizes = {shards[record.version]: record.shard_size for record in self._records}
        self._find_rows()
        self._columns = self._table.columns

    def _find_rows(self) -> None:
        contents = self._table["source"].to_pylist()
        self._format_1_rows = [
            row for row, source in enumerate(contents) if "-" in source and format_1_stamp(source)
        ]
        videos = self._table["video"].to_pylist() if self._format_1_rows else []
        if not videos:  # Only rows of format 1 are known by name, and names take much memory.
            self._table = self._table.set_column(0, "video", pa.nulls(len(contents), pa.string()))
        for row in self._format_1_rows:
            contents[row] = content_of(videos[row], contents[row])
        main_rows = dict(zip(contents, range(len(contents)), strict=True))
        self._other_rows: dict[str, list[int]] = defaultdict(list)  # Most videos have none.
        if len(main_rows) < len(contents):
            for row, content in enumerate(contents):
                if row != main_rows[content]:
                    self._other_rows[content].append(row)
        self._mark_whole_videos(main_rows)
        self._main_rows: Mapping[str, int] = main_rows

    def _mark_whole_videos(self, main_rows: dict[str, int]) -> None:
        """A whole video's main row becomes that of its last segment, which gives its length."""
        lasts, starts, errors = (self._table[n].to_pylist() for n in ("last", "start", "error"))
        self._is_whole = bytearray(
            last and not (start or error)
            for last, start, error in zip(lasts, starts, errors, strict=True)
        )
        for content, others in self._other_rows.items():
            rows = [*others, main_rows[content]]
            present = {starts[row]: row for row in rows if not errors[row]}
            end = min((start for start, row in present.items() if lasts[row]), default=None)
            if end is not None and all(at in present for at in range(0, end, SEGMENT_FRAMES)):
                main_rows[content] = main = present[end]
                self._is_whole[main] = True
                others[:] = (row for row in rows if row != main)

    def update_summary(self) -> None:
        """Only once that saves readers some time, and only if the store can be written to."""
        if len(self._unsummed) >= SUMMARY_AFTER_RECORDS:
            table = self._table.replace_schema_metadata({"records": json.dumps(self._records)})
            with suppress(OSError):
                write_parquet(self._summary, table)
            self._unsummed = []

    def __contains__(self, content: str) -> bool:
        return content in self._main_rows

    def holds(self, content: str) -> bool:
        """Whether the whole video is here."""
        row = self._main_rows.get(content)
        return row is not None and bool(self._is_whole[row])

    def placed(self, content: str) -> list[Placed]:
        """Every segment and failure that was recorded for the video."""
        if (main := self._main_rows.get(content)) is None:
            return []
        rows = (*self._other_rows.get(content, ()), main)
        return [
            Placed(self._segment(r), self._shards[bisect_right(self._record_ends, r)]) for r in rows
        ]

    def _segment(self, row: int) -> Segment:
        segment = Segment._make([column[row].as_py() for column in self._columns])
        if segment.error and (stamp := format_1_stamp(segment.source)):
            return segment._replace(modified_ns=stamp[1])
        return segment

    def segments(self, content: str) -> dict[int, Placed]:
        """The video's segments, by their start."""
        return {each.segment.start: each for each in self.placed(content) if not each.segment.error}

    def missing_starts(self, content: str) -> list[int]:
        """The starts of the segments known to be missing; none if the video is whole."""
        present = self.segments(content)
        ends = [start for start, placed in present.items() if placed.segment.last]
        end = min(ends) if ends else max(present, default=-SEGMENT_FRAMES) + SEGMENT_FRAMES
        return [start for start in range(0, end + 1, SEGMENT_FRAMES) if start not in present]

    def chain(self, content: str) -> list[Placed]:
        """The video's segments from its first to its last; none unless it is whole."""
        if not self.holds(content):
            return []
        in_order = [placed for _, placed in sorted(self.segments(content).items())]
        return in_order[: [placed.segment.last for placed in in_order].index(True) + 1]

    def failures(self, content: str) -> list[Segment]:
        """The failures that later jobs remember, oldest first; none once the video is whole."""
        if self.holds(content):
            return []
        segments = (segment for segment, _ in self.placed(content))
        remembered = (each for each in segments if each.error and each.modified_ns is not None)
        return sorted(remembered, key=lambda segment: segment.planned_ns)

    def lengths(self, contents: Iterable[str]) -> Iterator[tuple[int, float]]:
        """Each video's number of rows and its frame rate; zeros unless it is whole."""
        ends, rates = self._ends_and_rates
        for row in map(self._main_rows.get, contents):
            yield (ends[row], rates[row]) if row is not None and self._is_whole[row] else (0, 0.0)

    @cached_property
    def _ends_and_rates(self) -> tuple[list[int], list[float]]:
        starts, counts, rates = (self._table[name].to_pylist() for name in ("start", "rows", "fps"))
        return list(map(operator.add, starts, counts)), rates

    @property
    def has_format_1_rows(self) -> bool:
        return bool(self._format_1_rows)

    def format_1_sources(self) -> dict[str, str]:
        """For each name in the rows of format 1, the source that was planned last."""
        if not self._format_1_rows:
            return {}
        videos, sources, planned = (
            self._table[name].to_pylist() for name in ("video", "source", "planned_ns")
        )
        rows = sorted(self._format_1_rows, key=planned.__getitem__)
        return {videos[row]: sources[row] for row in rows}

    def position(self, content: str) -> int:
        """A number by which videos sort as they lie in the shards."""
        return self._main_rows.get(content, -1)

    @cached_property
    def details(self) -> LayerDetails:
        rows = starmap(range, pairwise([0, *self._record_ends]))
        return LayerDetails(self._table, dict(zip(self._shards, rows, strict=True)))

    def prepare_for_forks(self) -> None:
        """Let processes that are forked from now on use this index without copying it."""
        _ = self.details
        if isinstance(self._main_rows, dict):
            self._main_rows = _SortedRows(self._main_rows)


class _SortedRows(Mapping[str, int]):
    """It is slower than a dict, but has no reference counts that a look-up would change."""

    def __init__(self, rows: dict[str, int]) -> None:
        contents = np.array([content.encode() for content in rows], np.bytes_)
        order = contents.argsort()
        self._contents, self._rows = contents[order], np.array(list(rows.values()))[order]

    def __getitem__(self, content: str) -> int:
        at = self._contents.searchsorted(key := content.encode())
        if at == len(self) or self._contents[at] != key:
            raise KeyError(content)
        return int(self._rows[at])

    def __iter__(self) -> Iterator[str]:
        return map(bytes.decode, self._contents)

    def __len__(self) -> int:
        return len(self._contents)


def _read_summary(file: Location, shards: dict[str, Shard]) -> tuple[list[_Record], list[pa.Table]]:
    """What it has of these versions of records; nothing if it is missing or damaged."""
    if len(shards) >= SUMMARY_AFTER_RECORDS:
        with suppress(OSError, KeyError, TypeError, ValueError, pa.ArrowException):
            table = read_parquet(file)
            summed = map(_Record._make, json.loads(table.schema.metadata[b"records"]))
            records, slices, row = [], [], 0
            for is_current, group in groupby(summed, lambda record: record.version in shards):
                run = list(group)
                count = sum(record.segments for record in run)
                if is_current:
                    records += run
                    slices.append(table.slice(row, count))
                row += count
            if row == len(table):
                return records, slices
    return [], []


def _read_segments(shard: Shard) -> pa.Table | None:
    try:
        return shard.read_record(Segment._fields)
    except (FileNotFoundError, pa.ArrowInvalid):
        return None


def _joined(tables: Iterable[pa.Table]) -> pa.Table:
    return pa.concat_tables([pa.Table.from_batches([], SEGMENT_SCHEMA), *tables])
