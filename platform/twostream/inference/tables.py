"""Results as CSV that a spreadsheet opens safely, or as Parquet."""

import csv
import io
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from twostream.errors import InputError
from twostream.storage import Location

Cell = str | int | float | bool | None

_SPAN = {"start": pa.float64(), "end": pa.float64()}
_ANSWER = {"label": pa.string(), "probability": pa.float64(), "unknown": pa.bool_()}
PREDICTION_COLUMNS = pa.schema({"video": pa.string()} | _ANSWER)
WINDOW_COLUMNS = pa.schema({"video": pa.string()} | _SPAN | _ANSWER)
EVENT_COLUMNS = pa.schema(
    {"video": pa.string()} | _SPAN | {"label": pa.string(), "score": pa.float64()}
)
_ROWS_AT_ONCE = 8192


def is_table_name(name: str) -> bool:
    return name.lower().endswith((".csv", ".parquet"))


def require_table_name(name: str) -> None:
    if not is_table_name(name):
        raise InputError(f"--out must name a .csv or a .parquet file, not {name!r}.")


def write_table(file: Location, schema: pa.Schema, rows: Iterable[Sequence[Any]]) -> None:
    """Only a few of the rows are in memory at a time."""
    remaining = (list(map(_encodable, row)) for row in rows)
    groups = iter(lambda: list(islice(remaining, _ROWS_AT_ONCE)), [])
    with file.writing() as path:
        if file.name.lower().endswith(".csv"):
            with path.open("w", encoding="utf-8", newline="") as text:
                text.writelines(map(as_csv, chain([[schema.names]], groups)))
            return
        with pq.ParquetWriter(path, schema) as writer:
            for group in groups:
                writer.write_table(pa.table(list(zip(*group, strict=True)), schema=schema))


def as_csv(rows: Iterable[Sequence[Cell]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_as_text, row) for row in rows)
    return text.getvalue()


def _encodable(cell: Any) -> Any:
    """A file's name need not be valid UTF-8, but a table's text must."""
    return cell.encode(errors="backslashreplace").decode() if isinstance(cell, str) else cell


def _as_text(cell: Cell | np.ndarray) -> Cell:
    """A spreadsheet would run a name such as `=1+1`, unless an apostrophe comes first."""
    if isinstance(cell, np.ndarray):
        return f"[{', '.join(map(str, cell))}]"
    if isinstance(cell, bool):
        return str(cell).lower()
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell
