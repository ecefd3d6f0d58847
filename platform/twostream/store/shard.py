"""One shard and its commit record. docs/store.md gives the format."""

import hashlib
import uuid
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from twostream.storage import Location

SEGMENT_FRAMES = 1024
"""Videos are cut into segments of this many frames, which bounds a worker's memory."""

LENGTH_PREFIX_BYTES = 4  # Parquet's plain encoding puts this before each binary value

_SHARD_SCHEMA = pa.schema(
    [("video", pa.string()), ("index", pa.int32()), pa.field("jpeg", pa.binary(), nullable=False)]
)


class Segment(NamedTuple):
    """Consecutive rows of one video, or the reason why that video is unusable."""

    video: str
    source: str  # tells one version of the video's file from another
    planned_ns: int  # the version that was planned last is the current one
    start: int = 0
    rows: int = 0
    last: bool = True
    width: int = 0
    height: int = 0
    fps: float = 0.0
    error: str | None = None


_SEGMENT_TYPES = [
    *(pa.string(), pa.string(), pa.int64(), pa.int32(), pa.int32(), pa.bool_()),
    *(pa.int32(), pa.int32(), pa.float64(), pa.string()),
]
_RECORD_SCHEMA = pa.schema(
    [
        *zip(Segment._fields, _SEGMENT_TYPES, strict=True),
        ("offset", pa.int64()),
        ("sizes", pa.list_(pa.int32())),
        ("crc32s", pa.list_(pa.uint32())),
    ]
)


class Record(NamedTuple):
    """What a commit record says of its shard."""

    segments: list[Segment]
    size: int
    sha256: str


class RowPositions(NamedTuple):
    """Where a segment's rows lie in the shard file."""

    bounds: np.ndarray  # [rows + 1]; row i, with its length prefix, is bounds[i]:bounds[i + 1]
    crc32s: np.ndarray  # [rows]


@dataclass(frozen=True)
class Shard:
    layer_root: Location
    name: str

    @property
    def data(self) -> Location:
        return self.layer_root / f"shards/{self.name}.parquet"

    @property
    def commit(self) -> Location:
        return self.layer_root / f"commits/{self.name}.parquet"

    @property
    def damage_report(self) -> Location:
        return self.layer_root / f"damaged/{self.name}"

    def _read_commit(self, columns: Sequence[str]) -> pa.Table:
        with pq.ParquetFile(pa.BufferReader(self.commit.read_bytes())) as file:
            try:
                return file.read(columns, use_threads=False)
            except OSError as error:  # Arrow's word for a corrupt page; ours for a failed read
                raise pa.ArrowInvalid(str(error)) from None

    def read_record(self) -> Record:
        table = self._read_commit(Segment._fields)
        columns = (column.to_pylist() for column in table.columns)
        about = table.schema.metadata
        segments = list(map(Segment._make, zip(*columns, strict=True)))
        return Record(segments, int(about[b"size"]), about[b"sha256"].decode())

    def read_positions(self) -> list[RowPositions]:
        """One for each of the record's segments."""
        table = self._read_commit(["offset", "sizes", "crc32s"])
        return [
            RowPositions(
                np.cumsum(np.r_[offset.as_py(), sizes.values.to_numpy() + LENGTH_PREFIX_BYTES]),
                crc32s.values.to_numpy(),
            )
            for offset, sizes, crc32s in zip(*table.columns, strict=True)
        ]

    def is_sound(self) -> bool:
        """Whether the whole file matches the checksum in its commit record."""
        try:
            with self.data.local_copy() as path:
                return _sha256(path) == self.read_record().sha256
        except (FileNotFoundError, pa.ArrowInvalid):
            return False

    def delete(self) -> None:
        for file in (self.commit, self.data, self.damage_report):
            file.delete()


class ShardWriter:
    """Streams segments to disk, a row group each."""

    def __init__(self, parquet: pq.ParquetWriter) -> None:
        self._parquet = parquet
        self.entries: list[dict] = []
        self.bytes_written = 0

    def add(self, segment: Segment, jpegs: Sequence[bytes] = ()) -> None:
        sizes = [len(jpeg) for jpeg in jpegs]
        crc32s = [zlib.crc32(jpeg) for jpeg in jpegs]
        entry = segment._replace(rows=len(jpegs))._asdict()
        self.entries.append(entry | {"offset": 0, "sizes": sizes, "crc32s": crc32s})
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
            writer = ShardWriter(parquet)
            yield writer
        _fill_in_offsets(writer.entries, pq.read_metadata(path))
        about = {"size": str(path.stat().st_size), "sha256": _sha256(path)}
    record = pa.Table.from_pylist(writer.entries, _RECORD_SCHEMA.with_metadata(about))
    with shard.commit.writing() as path:
        pq.write_table(record, path, compression="zstd")


def _fill_in_offsets(entries: list[dict], footer: pq.FileMetaData) -> None:
    for row_group, entry in enumerate(entry for entry in entries if entry["rows"]):
        chunk = footer.row_group(row_group).column(_SHARD_SCHEMA.get_field_index("jpeg"))
        values = sum(entry["sizes"]) + LENGTH_PREFIX_BYTES * entry["rows"]
        entry["offset"] = chunk.data_page_offset + chunk.total_compressed_size - values


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
