"""Which content each video's name stands for: an append-only record, apart from the rows."""

import os
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa

from twostream.datasets.sample import VideoFile
from twostream.storage import Location
from twostream.storage.local import LocalLocation
from twostream.store.index import LayerIndex
from twostream.store.shard import content_of, format_1_stamp, read_parquet, write_parquet

FORMAT_1_ORIGIN = ""  # Format 1 did not record where its videos were.


class Name(NamedTuple):
    """A row of the record. One without a content retires the name."""

    origin: str
    video: str
    content: str | None = None
    size: int = 0
    modified_ns: int = 0


_SCHEMA = pa.schema(
    zip((*Name._fields, "recorded_ns"), [pa.string()] * 3 + [pa.int64()] * 3, strict=True)
)


def origin_of(videos_root: Location, seen_from: Location) -> str:
    """Relative where both are local, so that moving them together changes nothing."""
    if isinstance(videos_root, LocalLocation) and isinstance(seen_from, LocalLocation):
        return os.path.relpath(videos_root.uri, seen_from.uri)
    return videos_root.uri


class Names:
    """The names in force. Several origins may have one name; the last to record it is current."""

    def __init__(self, folder: Location, frames: LayerIndex) -> None:
        self._folder = folder
        # The files' names sort in the order of their writing.
        self._files = sorted(each.path for each in folder.walk() if each.path[0].isdigit())
        with ThreadPoolExecutor(16) as pool:
            tables = list(pool.map(_read, (folder / name for name in self._files)))
        self.damaged = [folder / n for n, t in zip(self._files, tables, strict=True) if t is None]
        self._tables = [table for table in tables if table]
        self._format_1 = frames.format_1_sources()
        self.by_origin: dict[str, dict[str, str]] = defaultdict(dict)  # contents by video
        self.by_origin[FORMAT_1_ORIGIN] = {v: content_of(v, s) for v, s in self._format_1.items()}
        for origin, video, content in self._rows("origin", "video", "content"):
            if content is None:
                self.by_origin[origin].pop(video, None)
            else:
                self.by_origin[origin][video] = content
        self.by_origin = {origin: names for origin, names in self.by_origin.items() if names}

    def _rows(self, *columns: str) -> Iterator[tuple]:
        for table in self._tables:
            for batch in table.select(columns).to_batches(2**14):
                yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)

    @cached_property
    def contents(self) -> dict[str, str]:
        """The content of each current name."""
        if len(self.by_origin) == 1:
            return next(iter(self.by_origin.values()))
        return self.by_origin.get(FORMAT_1_ORIGIN, {}) | dict(self._rows_in_force())

    def files(self) -> list[VideoFile]:
        """The current names' files, as they were when they were recorded."""
        files = {file.id: file for file in self.format_1_files()}
        files.update(
            (row[0], VideoFile(*row)) for row in self._rows_in_force("size", "modified_ns")
        )
        return list(files.values())

    def format_1_files(self) -> Iterator[VideoFile]:
        """Those of the names that format 1 left and that are still in force."""
        for video, content in self.by_origin.get(FORMAT_1_ORIGIN, {}).items():
            yield VideoFile(video, content, *format_1_stamp(self._format_1[video]) or (0, 0))

    def _rows_in_force(self, *columns: str) -> Iterator[tuple]:
        """Each one's video, content and these columns, oldest first."""
        for row in self._rows("origin", "video", "content", *columns):
            if row[2] is not None and self.by_origin.get(row[0], {}).get(row[1]) == row[2]:
                yield row[1:]

    def append(self, names: Sequence[Name]) -> None:
        """Readers that are open already, this one included, do not see them."""
        latest_ns = int(self._files[-1].partition("-")[0]) if self._files else 0
        now_ns = max(time.time_ns(), latest_ns + 1)  # Another machine's clock may be ahead.
        table = pa.table([*zip(*names, strict=True), [now_ns] * len(names)], schema=_SCHEMA)
        write_parquet(self._folder / f"{now_ns:020d}-{uuid.uuid4().hex}.parquet", table)


def _read(file: Location) -> pa.Table | None:
    try:
        return read_parquet(file, Name._fields)
    except pa.ArrowInvalid:
        return None
