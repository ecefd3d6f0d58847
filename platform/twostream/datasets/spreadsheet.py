"""The sheets of an .xlsx workbook, each as the lines of a tab-separated file."""

import csv
import io
import warnings
from collections.abc import Iterator
from datetime import datetime, time, timedelta
from typing import Any
from unicodedata import normalize
from zipfile import ZipFile

from twostream.datasets.text import (
    MAX_LINE_CHARACTERS,
    MAX_LIST_BYTES,
    ListFile,
    over_limit,
)
from twostream.errors import InputError

ZIP_SIGNATURE = b"PK\x03\x04"
MAX_ROWS = 2**20  # as many as Excel gives a sheet
MAX_CELLS = 10_000_000  # and as many XML tags
_MAX_DEPTH = 10_000  # generous, as it is only estimated from counts of tags
_CHUNK_BYTES = 2**16


def read_sheets(name: str, content: bytes) -> list[ListFile]:
    """Those that are visible and not blank. A row's number is that of its line."""
    from openpyxl import load_workbook

    try:
        _refuse_too_much(name, content)
        with warnings.catch_warnings(action="ignore"):  # They are about styles and extensions.
            book = load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            budget = _Budget(name)
            visible = (sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
            sheets = {sheet.title: list(_lines(sheet, budget)) for sheet in visible}
    except InputError:
        raise
    except Exception as error:  # A damaged workbook raises nearly any kind of error.
        raise InputError(f"{name} is damaged, or is no .xlsx workbook ({error!s:.200}).") from None
    filled = {title: lines for title, lines in sheets.items() if any(map(str.strip, lines))}
    if not filled:
        raise InputError(f"{name} is empty.")
    return [
        ListFile(f"{name}, sheet {title!r}" if len(filled) > 1 else name, lines, title)
        for title, lines in filled.items()
    ]


def _refuse_too_much(name: str, content: bytes) -> None:
    """Counting tags is far quicker than parsing them."""
    with ZipFile(io.BytesIO(content)) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_LIST_BYTES:
            raise over_limit(f"{name}, unpacked,", f"{MAX_LIST_BYTES // 2**20} MiB")
        budget = _Budget(name)
        for part in archive.infolist():
            with archive.open(part) as opened:
                depth = 0
                while chunk := opened.read(_CHUNK_BYTES):
                    budget.spend(chunk.count(b"<row"), tags := chunk.count(b"<"), 0)
                    depth += tags - 2 * chunk.count(b"</") - chunk.count(b"/>")
                    if depth > _MAX_DEPTH and part.filename.endswith((".xml", ".rels")):
                        raise InputError(f"{name} is nested too deeply.")


class _Budget:
    """A few bytes can stand for any number of blank cells, or of copies of one long text."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._rows = self._cells = self._characters = 0

    def spend(self, rows: int, cells: int, characters: int) -> None:
        self._rows += rows
        self._cells += cells
        self._characters += characters
        if self._rows > MAX_ROWS:
            raise over_limit(self.name, f"{MAX_ROWS:,} rows")
        if self._cells > MAX_CELLS:
            raise over_limit(self.name, f"{MAX_CELLS:,} cells or XML tags")
        if self._characters > MAX_LIST_BYTES:
            raise over_limit(f"{self.name}, unpacked,", f"{MAX_LIST_BYTES // 2**20} MiB")


def _lines(sheet: Any, budget: _Budget) -> Iterator[str]:
    sheet.reset_dimensions()  # Some programs state a wrong size.
    for number, row in enumerate(sheet.rows, 1):
        cells = ["" if cell.value is None else _text(cell) for cell in row]
        if (length := sum(map(len, cells))) > MAX_LINE_CHARACTERS:
            raise InputError(
                f"{budget.name}, line {number}: over the limit of "
                f"{MAX_LINE_CHARACTERS:,} characters."
            )
        budget.spend(1, len(cells), length)
        line = io.StringIO()
        csv.writer(line, delimiter="\t", lineterminator="\n").writerow(cells if length else ())
        yield line.getvalue()


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, time):
        value = datetime.combine(datetime.min, value) - datetime.min
    if isinstance(value, timedelta):
        return _clock_text(value.total_seconds(), shows_seconds="s" in cell.number_format.lower())
    if isinstance(value, float):
        return f"{value:.15g}"
    return normalize("NFC", " ".join(str(value).splitlines()))


def _clock_text(total: float, shows_seconds: bool) -> str:
    """Excel stores a typed 1:05 as 65 minutes. It is passed on as typed, as in a saved CSV."""
    hours, minutes, seconds = int(total // 3600), int(total // 60 % 60), total % 60
    if shows_seconds:
        return f"{hours}:{minutes:02d}:{seconds:09.6f}"
    return f"{hours}:{minutes:02d}" + (f" and {seconds:g} s that its format hides" * bool(seconds))
