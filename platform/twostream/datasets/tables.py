"""CSV files with a header, as programs and spreadsheets save them: ours and Kinetics'."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice

from twostream.datasets.files import VideoFiles, stem
from twostream.datasets.listing import PART_NAMES, Listing, Part, Row
from twostream.datasets.text import ListFile

_DELIMITERS = ",;\t|"
_HEADER_WITHIN_LINES = 30
_COLUMNS = ("path", "label", "split", "group", "youtube_id", "time_start", "time_end")
_SYNONYMS = {
    **dict.fromkeys(("video", "file", "filename", "file_name", "video_path", "file_path"), "path"),
    **dict.fromkeys(("class", "class_name"), "label"),
    **dict.fromkeys(("set", "subset", "partition"), "split"),
}


@dataclass(frozen=True)
class Table:
    file: ListFile
    header_line: int
    delimiter: str
    header: list[str]

    def records(self, *required: str) -> Iterator[tuple[int, dict[str, str]]]:
        """Each row's line number and its cells by column; the required ones are never empty."""
        self._check_header(required)
        width = len(self.header)
        for number, cells in self._rows():
            if any(cells[width:]):
                raise self.file.error(
                    number,
                    f"more cells than the header's {width}; quote any that holds a separator",
                )
            record = dict(zip(self.header, cells, strict=False))
            if record.get("label", "").lower() == "label" and _names(cells) == self.header:
                continue  # the header again, where two files were joined
            for column in required:
                if not record.get(column):
                    raise self.file.error(number, f"the {column} is empty")
            yield number, record

    def part(self, number: int, record: dict[str, str], default: Part | None) -> Part:
        """A row's part. The `default` comes from the file's name."""
        name = record.get("split", "")
        if not name and (default or "split" not in self.header):
            return default or "train"
        part = PART_NAMES.get(name.lower())
        if part is None:
            raise self.file.error(number, f"the split is {name!r}, not train, validation or test")
        return part

    def _check_header(self, required: tuple[str, ...]) -> None:
        others = [name for name in self.header if name not in _COLUMNS]
        for column in _COLUMNS:
            cause = None
            if self.header.count(column) > 1:
                cause = f"the header has two {column!r} columns"
            elif column in self.header:
                continue
            elif close := get_close_matches(column, others, n=1, cutoff=0.75):
                cause = f"rename the column {close[0]!r} to {column!r}, or to something unlike it"
            elif column in required:
                cause = f"the header has no {column!r} column"
            if cause:
                raise self.file.error(self.header_line, cause)

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        lines = islice(self.file.lines, self.header_line, None)
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)
        number = self.header_line + 1
        try:
            for row in reader:
                cells = [cell.strip() for cell in row]
                if self.header_line + reader.line_num > number and self._swallows_rows(cells):
                    raise self.file.error(number, "a quotation mark is not closed on its line")
                if any(cells):
                    yield number, cells
                number = self.header_line + reader.line_num + 1
        except csv.Error as error:
            raise self.file.error(number, f"not valid CSV ({error})") from None

    def _swallows_rows(self, cells: list[str]) -> bool:
        """A note may run over several lines, but a line with every column is a row."""
        return any(
            (name in _COLUMNS and "\n" in cell)
            or any(
                line.count(self.delimiter) >= len(self.header) - 1 for line in cell.split("\n")[1:]
            )
            for name, cell in zip(self.header, cells, strict=False)
        )


def find_table(file: ListFile) -> Table | None:
    """The table under the first line that reads as a header, whatever stands above it."""
    for number, line in enumerate(file.lines[:_HEADER_WITHIN_LINES], 1):
        for delimiter in _DELIMITERS:
            header = _names(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
            if len(header) > 1 and {"path", "youtube_id"} & set(header):
                return Table(file, number, delimiter, header)
    return None


def read_table(table: Table, files: VideoFiles, default: Part | None) -> Listing:
    if "path" not in table.header:
        return Listing("Kinetics", list(_kinetics_rows(table, files, default)))
    rows = [
        Row(
            record["path"],
            record["label"],
            table.part(number, record, default),
            record.get("group", ""),
        )
        for number, record in table.records("path", "label")
    ]
    return Listing("CSV", rows)


def _kinetics_rows(table: Table, files: VideoFiles, default: Part | None) -> Iterator[Row]:
    """Downloaders name a clip `ID_000010_000020` or `ID`, and put it in folders of their own."""
    by_stem = {stem(path): path for path in reversed(files.videos)}
    for number, record in table.records("label", "youtube_id", "time_start", "time_end"):
        source, label = record["youtube_id"], record["label"]
        name = source
        for column in ("time_start", "time_end"):
            seconds = _whole_seconds(record[column])
            if seconds is None:
                raise table.file.error(number, f"{column} is {record[column]!r}, not whole seconds")
            name += f"_{seconds:06d}"
        path = by_stem.get(name) or by_stem.get(source) or f"{name}.mp4"
        yield Row(path, label, table.part(number, record, default), f"{label}/{source}")


def _whole_seconds(cell: str) -> int | None:
    """Takes "10", "10.0" and "1.0E+01", but not "1.000", which may mean a thousand."""
    if not re.fullmatch(r"\d{1,9}([.,]\d{1,2})?|\d([.,]\d+)?[eE]\+?0?\d", cell):
        return None
    seconds = float(cell.replace(",", "."))
    return int(seconds) if seconds.is_integer() else None


def _names(cells: list[str]) -> list[str]:
    """Header cells as column names. A synonym counts only where the column itself is absent."""
    names = ["_".join(cell.strip("\ufeff#").lower().split()) for cell in cells]
    return [name if _SYNONYMS.get(name, name) in names else _SYNONYMS[name] for name in names]
