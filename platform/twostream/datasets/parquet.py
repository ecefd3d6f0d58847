"""Small Parquet files as lists of values, with a JSON description in their metadata."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from twostream.storage import Location

_KEY = b"twostream"


def write_columns(file: Location, columns: Mapping[str, Sequence], about: Any = None) -> None:
    table = pa.table(dict(columns), metadata={_KEY: json.dumps(about)})
    with file.writing() as path, path.open("wb") as opened:
        pq.write_table(table, opened, use_dictionary=False)


def read_columns(file: Location, names: Sequence[str]) -> tuple[list[list], Any]:
    """The named columns and the description. A damaged file raises a `ValueError`."""
    content = file.read_bytes()
    try:
        table = pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)
        return [table[name].to_pylist() for name in names], json.loads(table.schema.metadata[_KEY])
    except (pa.ArrowException, OSError, KeyError, TypeError) as error:
        raise ValueError(str(error)) from None
