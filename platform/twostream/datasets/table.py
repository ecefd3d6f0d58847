"""Rows of cells, from CSV files as programs and spreadsheets save them."""

import csv
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

from twostream.datasets.text import MAX_CELLS, ListFile, over_limit
from twostream.errors import InputError

DELIMITERS = ",;\t|"
HEADER_WITHIN_LINES = 30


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


def squashed(title: str) -> str:
    """The same for "File name", "file_name" and "#fileName"."""
    return re.sub(r"[\W_]+", "", title).lower()


def cells_of(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def table_under(
    file: ListFile,
    word: str,
    is_header: Callable[[list[str]], bool],
    within_lines: int = HEADER_WITHIN_LINES,
) -> Table | None:
    """The table under the first line that holds `word` and whose squashed cells are a header."""
    for number, line in enumerate(file.lines[:within_lines], 1):
        for delimiter in DELIMITERS if word in line.lower() else "":
            if is_header(list(map(squashed, cells := cells_of(line, delimiter)))):
                return read_csv(file, delimiter, cells, number)
    return None


def read_csv(file: ListFile, delimiter: str, header: list[str], header_line: int) -> Table:
    """The rows below `header_line`, but for blank ones and the header of a file joined to it."""
    rows, width = [], len(header)
    if width * len(file.lines) > max(MAX_CELLS, sum(map(len, file.lines))):  # Short rows grow.
        raise over_limit(file.name, f"{MAX_CELLS:,} cells")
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
