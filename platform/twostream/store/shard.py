"""One shard and its commit record. docs/store.md gives the format."""

import hashlib
import re
import uuid
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from twostream.storage import Location
from twostream.store.codec import Blob

SEGMENT_FRAMES = 1024
"""Videos are cut into segments of this many frames, which bounds a worker's memory."""

LENGTH_PREFIX_BYTES = 4  # Parquet's plain encoding puts this before each binary value

_LARGE_FILE_BYTES = 2**20
_SHARD_SCHEMA = pa.schema(
    [("video", pa.string()), ("index", pa.int32()), pa.field("jpeg", pa.binary(), nullable=False)]
)


class Segment(NamedTuple):
    """Consecutive rows of one video, or the reason why that video could not be extracted."""

    video: str  # the name that it had then
    source: str  # its content or, in format 1, the size and modification time of its file
    planned_ns: int  # when the job began
    start: int = 0
    rows: int = 0
    last: bool = True
    width: int = 0
    height: int = 0
    fps: float = 0.0
    error: str | None = None
    modified_ns: int | None = None  # of the file that failed; None if only that job gave up on it
    offset: int = 0  # where the rows begin in the shard


_SEGMENT_TYPES = [
    *(pa.string(), pa.string(), pa.int64(), pa.int32(), pa.int32(), pa.bool_()),
    *(pa.int32(), pa.int32(), pa.float64(), pa.string(), pa.int64(), pa.int64()),
]
SEGMENT_SCHEMA = pa.schema(zip(Segment._fields, _SEGMENT_TYPES, strict=True))
RECORD_SCHEMA = pa.schema(
    [
        *SEGMENT_SCHEMA,
        ("sizes", pa.list_(pa.int32())),
        ("crc32s", pa.list_(pa.uint32())),
        ("times", pa.list_(pa.float64())),
    ]
)
_FORMAT_1_SOURCE = re.compile(r"(\d{1,19})-(-?\d+)")  # A digest has more digits before any dash.


def format_1_stamp(source: str) -> tuple[int, int] | None:
    """The file's size and modification time, if format 1 wrote this source."""
    match = _FORMAT_1_SOURCE.fullmatch(source)
    return (int(match[1]), int(match[2])) if match else None


def content_of(video: str, source: str) -> str:
    """What a segment is known by. Format 1 recorded no content, so its rows get a stand-in."""
    if format_1_stamp(source):
        return hashlib.blake2b(f"{source} {video}".encode(), digest_size=16).hexdigest()
    return source


class RowDetails(NamedTuple):
    """What a record says of each row of a segment. They lie back to back from its offset."""

    sizes: np.ndarray  # [rows], without the length prefixes
    crc32s: np.ndarray  # [rows]
    times: np.ndarray | None  # [rows], in seconds, if they are frames and were recorded with them


def read_parquet(file: Location, columns: Sequence[str] | None = None) -> pa.Table:
    """A file, in one read. Damage raises `ArrowInvalid`, and a failed read `OSError`."""
    content = pa.BufferReader(file.read_bytes())
    try:
        parquet = pq.ParquetFile(content, page_checksum_verification=True)
        return parquet.read(columns, use_threads=False)
    except OSError as error:
        raise pa.ArrowInvalid(str(error)) from None
    finally:
        if content.size() > _LARGE_FILE_BYTES:  # Arrow would keep the memory that decoding took.
            pa.default_memory_pool().release_unused()


def write_parquet(file: Location, table: pa.Table) -> None:
    with file.writing() as path:
        pq.write_table(table, path, compression="zstd", write_page_checksum=True)


@dataclass(frozen=True)
class Shard:
    layer_root: Location
    name: str

    def __hash__(self) -> int:
        return hash(self.name)  # Every read asks for this several times.

    @property
    def data(self) -> Location:
        return self.layer_root / f"shards/{self.name}.parquet"

    @property
    def commit(self) -> Location:
        return self.layer_root / f"commits/{self.name}.parquet"

    @property
    def damage_report(self) -> Location:
        return self.layer_root / f"damaged/{self.name}"

    def read_record(self, columns: Sequence[str] = RECORD_SCHEMA.names) -> pa.Table:
        """A row for each segment. The metadata has the shard's `size` and `sha256`."""
        table = read_parquet(self.commit, columns)
        if table.num_columns < len(columns):  # Format 1 lacks some.
            for field in map(RECORD_SCHEMA.field, set(columns) - set(table.column_names)):
                table = table.append_column(field, pa.nulls(len(table), field.type))
        return table.select(columns)

    def read_details(self) -> dict[int, RowDetails]:
        """By each segment's offset."""
        record = self.read_record(["offset", "sizes", "crc32s", "times"])
        columns = (_lists(record[name].combine_chunks()) for name in RowDetails._fields)
        return dict(zip(record["offset"].to_pylist(), map(RowDetails, *columns), strict=True))

    def is_sound(self) -> bool:
        """Whether the whole file matches the checksum in its commit record."""
        try:
            with self.data.local_copy() as path:
                return _sha256(path) == self.read_record().schema.metadata[b"sha256"].decode()
        except (FileNotFoundError, pa.ArrowInvalid):
            return False

    def report_damage(self) -> None:
        """Tell the next extraction, unless the store is read-only."""
        with suppress(OSError):
            self.damage_report.write_bytes(b"")

    def delete(self) -> None:
        for file in (self.commit, self.data, self.damage_report):
            file.delete()


class ShardWriter:
    """Streams segments to disk, a row group each."""

    def __init__(self, shard: Shard, parquet: pq.ParquetWriter) -> None:
        self.shard, self._parquet = shard, parquet
        self.entries: list[dict] = []
        self.bytes_written = 0

    def add(
        self, segment: Segment, jpegs: Sequence[Blob] = (), times: Sequence[float] | None = None
    ) -> None:
        """`times` gives each frame's, in seconds."""
        sizes = [len(jpeg) for jpeg in jpegs]
        crc32s = [zlib.crc32(jpeg) for jpeg in jpegs]
        entry = segment._replace(rows=len(jpegs))._asdict()
        self.entries.append(entry | {"offset": 0, "sizes": sizes, "crc32s": crc32s, "times": times})
        if jpegs:
            indices = range(segment.start, segment.start + len(jpegs))
            columns = [[segment.video] * len(jpegs), indices, jpegs]
            self._parquet.write_table(pa.table(columns, schema=_SHARD_SCHEMA))
            self.bytes_written += sum(sizes)


@contextmanager
def write_shard(layer_root: Location) -> Iterator[ShardWriter]:
    """A new shard, which counts only if the context ends without an error."""
    shard = Shard(layer_root, uuid.uuid4().hex)
    with shard.data.writing() as path:
        # Uncompressed and with one page a row group, a segment's JPEGs lie back to back in the
        # file. Readers then fetch exactly the rows they need with one ranged read.
        with pq.ParquetWriter(
            path,
            _SHARD_SCHEMA,
            compression="none",
            use_dictionary=["video"],
            write_statistics=["video", "index"],
            data_page_size=2**31 - 1,
        ) as parquet:
            writer = ShardWriter(shard, parquet)
            yield writer
        _fill_in_offsets(writer.entries, pq.read_metadata(path))
        about = {"size": str(path.stat().st_size), "sha256": _sha256(path)}
    record = pa.Table.from_pylist(writer.entries, RECORD_SCHEMA.with_metadata(about))
    write_parquet(shard.commit, record)


def _lists(column: pa.ListArray) -> list:
    """Each list as an array, or None if it is null."""
    values, bounds = column.values.to_numpy(), pairwise(column.offsets.to_pylist())
    return [
        values[start:stop] if is_valid else None
        for (start, stop), is_valid in zip(bounds, column.is_valid().to_pylist(), strict=True)
    ]


def _fill_in_offsets(entries: list[dict], footer: pq.FileMetaData) -> None:
    for row_group, entry in enumerate(entry for entry in entries if entry["rows"]):
        chunk = footer.row_group(row_group).column(_SHARD_SCHEMA.get_field_index("jpeg"))
        values = sum(entry["sizes"]) + LENGTH_PREFIX_BYTES * entry["rows"]
        entry["offset"] = chunk.data_page_offset + chunk.total_compressed_size - values


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
