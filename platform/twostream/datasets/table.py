"""Rows of cells, from CSV and JSON files as programs and spreadsheets save them."""

import csv
import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any
from unicodedata import normalize

from twostream.datasets.text import ListFile
from twostream.errors import InputError


@dataclass(frozen=True)
class Table:
    name: str
    header: list[str]
    rows: list[tuple[int, list[str]]]  # each row's number, and as many cells as the header has
    header_line: int = 0  # 0 if the file has none
    delimiter: str = ""  # "" for JSON

    def origin(self, number: int) -> str:
        return f"{self.name}, {'line' if self.delimiter else 'record'} {number}"

    def error(self, number: int, cause: str) -> InputError:
        return InputError(f"{self.origin(number)}: {cause}.")

    def header_error(self, cause: str) -> InputError:
        if self.header_line:
            return self.error(self.header_line, cause)
        return InputError(f"{self.name}: {cause}.")


def cells_of(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def read_csv(file: ListFile, delimiter: str, header: list[str], header_line: int) -> Table:
    """The rows below `header_line`, but for blank ones and the header of a file joined to it."""
    rows, width = [], len(header)
    for number, cells in _csv_rows(file, delimiter, width, header_line):
        if len(cells) != width:
            if any(cells[width:]):
                raise file.error(
                    number,
                    f"more cells than the header's {width}; quote any that holds a separator",
                )
            cells = (cells + [""] * width)[:width]
        if not (header_line and cells[1:] == header[1:] and cells[0].lstrip("\ufeff") == header[0]):
            rows.append((number, cells))
    return Table(file.name, header, rows, header_line, delimiter)


def _csv_rows(
    file: ListFile, delimiter: str, width: int, skipped: int
) -> Iterator[tuple[int, list[str]]]:
    lines = islice(file.lines, skipped, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    number = skipped + 1
    try:
        for row in reader:
            cells = list(map(str.strip, row))
            last = skipped + reader.line_num
            # A note may run over several lines, but a line with every column is a row.
            if last > number and any(
                line.count(delimiter) >= width - 1
                for cell in cells
                for line in cell.split("\n")[1:]
            ):
                raise file.error(number, "a quotation mark is not closed on its line")
            if any(cells):
                yield number, cells
            number = last + 1
    except csv.Error as error:
        raise file.error(number, f"not valid CSV ({error})") from None


def read_json(file: ListFile) -> Table:
    """A list of records, a record a line, or an object with a label or a record for each video."""
    is_lines = file.name.lower().endswith(".jsonl")
    values = []
    for number, text in file.filled_lines() if is_lines else [(1, "".join(file.lines))]:
        try:
            values.append(json.loads(text, parse_int=str, parse_float=str))
        except json.JSONDecodeError as error:
            raise file.error(number + error.lineno - 1, f"not valid JSON ({error.msg})") from None
        except RecursionError:
            raise file.error(number, "the JSON is nested too deeply") from None
    records = values if is_lines else values[0]
    if isinstance(records, dict) and len(records) == 1:  # {"videos": [...]}
        (records,) = records.values()
    if isinstance(records, dict):
        records = [
            {"path": video} | (about if isinstance(about, dict) else {"label": about})
            for video, about in records.items()
        ]
    if not isinstance(records, list) or not all(isinstance(each, dict) for each in records):
        raise InputError(f'{file.name} must hold records such as {{"path": ..., "label": ...}}.')
    header = list(dict.fromkeys(key for record in records for key in record))
    rows = [(n, [_cell(record.get(key)) for key in header]) for n, record in enumerate(records, 1)]
    return Table(file.name, header, rows)


def _cell(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return ";".join(value)
    return "" if value is None else normalize("NFC", str(value)).strip()
