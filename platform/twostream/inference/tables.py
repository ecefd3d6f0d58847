"""Results as CSV that a spreadsheet opens safely, or as Parquet."""

import csv
import io
from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from twostream.errors import InputError
from twostream.storage import Location

Cell = str | int | float | bool | None


def is_table_name(name: str) -> bool:
    return name.lower().endswith((".csv", ".parquet"))


def require_table_name(name: str) -> None:
    if not is_table_name(name):
        raise InputError(f"--out must name a .csv or a .parquet file, not {name!r}.")


def write_table(file: Location, schema: pa.Schema, rows: Sequence[Sequence[Cell]]) -> None:
    if file.name.lower().endswith(".csv"):
        file.write_bytes(as_csv([schema.names, *rows]).encode())
        return
    records = [dict(zip(schema.names, row, strict=True)) for row in rows]
    with file.writing() as path:
        pq.write_table(pa.Table.from_pylist(records, schema), path)


def as_csv(rows: Iterable[Sequence[Cell]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_as_text, row) for row in rows)
    return text.getvalue()


def _as_text(cell: Cell) -> Cell:
    """A spreadsheet would run a name such as `=1+1`, unless an apostrophe comes first."""
    if isinstance(cell, bool):
        return str(cell).lower()
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell
