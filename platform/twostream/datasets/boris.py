"""BORIS's exports: aggregated, with a row an event, and tabular, with a row a START or STOP."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from twostream.datasets.columns import means
from twostream.datasets.listing import Listing, Row, event_row
from twostream.datasets.playlist import Playlist, VideoLength
from twostream.datasets.sample import Subset
from twostream.datasets.table import Table, cells_of, squashed, table_under
from twostream.datasets.table_lists import subsets_in
from twostream.datasets.text import ListFile
from twostream.datasets.times import TimeCells
from twostream.errors import InputError

_HEADER_WITHIN_LINES = 500  # The preamble has a line for each media file and variable.
_COLUMNS = {  # under their names in old and new versions
    "observation": ("observationid",),
    "label": ("behavior", "behaviour"),
    "status": ("status", "behaviortype", "behaviourtype"),
    "subject": ("subject",),
    "media": ("mediafilename", "mediafilepath", "mediafile"),
    "start": ("starts", "time", "times"),
    "stop": ("stops",),
    "offset": ("timeoffsets",),
    "total": ("totallength",),
    "split": ("split", "subset"),
    "group": ("group",),
    "source": ("source",),
    "lengths": ("mediadurations",),
}
_NO_VALUE = ("", "NA", "UNPAIRED")
_FIRST_PLAYER = re.compile(r"player #1:([^|]*)", re.IGNORECASE)


class _Record(NamedTuple):
    line: int
    cells: dict[str, str]  # by the keys of _COLUMNS, and `modifiers`
    subset: Subset


def read_boris(file: ListFile, subset: Subset, length_of: VideoLength) -> Listing | None:
    """None if the file has another header. The rows name media files as BORIS does."""
    if (table := table_under(file, "behavio", _is_header, _HEADER_WITHIN_LINES)) is None:
        return None
    export = _Export(file, table)
    observations = defaultdict(list)
    for record in export.records(subset):
        # Times run on only within an observation, so without one each file starts at 0.
        observations[record.cells["observation"] or record.cells["media"]].append(record)
    rows = [row for each in observations.values() for row in export.rows(each, length_of)]
    return Listing("BORIS", rows)


def _is_header(names: list[str]) -> bool:
    roles = {role for role, known in _COLUMNS.items() if set(known) & set(names)}
    is_timed = "stop" in roles or "time" in names or "times" in names
    has_media = "media" in roles or ("stop" not in roles and any(means("path", n) for n in names))
    return is_timed and has_media and {"label", "status", "start"} <= roles


class _Export:
    def __init__(self, file: ListFile, table: Table) -> None:
        self._table = table
        names = list(map(squashed, table.header))
        paths = [at for at, name in enumerate(names) if means("path", name)]
        self._columns = {"media": paths[0]} if paths else {}
        for role, known in _COLUMNS.items():
            if found := [names.index(name) for name in known if name in names]:
                self._columns[role] = found[0]
        self._modifiers = [at for at, name in enumerate(names) if name.startswith("modifier")]
        self._times = TimeCells(table, decimal_marks=".,")  # BORIS never marks thousands.
        self._preamble = defaultdict(list)
        for line in file.lines[: table.header_line - 1]:
            key, value, *_ = [*cells_of(line, table.delimiter), "", ""]
            self._preamble[squashed(key)].append(value)

    def records(self, subset: Subset) -> Iterator[_Record]:
        table, columns = self._table, self._columns
        defaults = dict.fromkeys(_COLUMNS, "")
        for role in ("observation", "offset"):
            defaults[role] = next(iter(self._preamble[_COLUMNS[role][0]]), "")
        splits = [row[columns["split"]] if "split" in columns else "" for _, row in table.rows]
        for (line, row), own in zip(table.rows, subsets_in(table, splits, subset), strict=True):
            cells = defaults | {role: row[at] for role, at in columns.items()}
            cells["modifiers"] = "|".join(row[at] for at in self._modifiers)
            if cells["media"] in _NO_VALUE:
                raise table.error(line, "it names no media file, as in a live observation")
            yield _Record(line, cells, own)

    def rows(self, records: list[_Record], length_of: VideoLength) -> Iterator[Row]:
        """One observation's events, each on the clock of its own media file."""
        first = records[0]
        offset = self._number(first.cells["offset"], first) or 0.0
        events = [
            event_row(
                record.cells["media"],
                record.cells["label"],
                record.subset,
                start - offset,
                end - offset,
                self._table.origin(record.line),
            )._replace(group=record.cells["group"])
            for record, start, end in (
                self._aggregated(records) if "stop" in self._columns else self._paired(records)
            )
        ]
        source = _FIRST_PLAYER.match(first.cells["source"])
        media = [name.strip() for name in source[1].split(";")] if source else []
        lengths = first.cells["lengths"].partition("|")[0].split(";")
        playlist = Playlist(
            media or self._preamble["player1"],
            [self._number(cell, first) for cell in lengths],
            self._number(first.cells["total"], first),
        )
        return playlist.place(events, length_of)

    def _aggregated(self, records: list[_Record]) -> Iterator[tuple[_Record, float, float]]:
        for record in records:
            start = self._time(record, "start")
            if record.cells["status"].upper() == "POINT":
                yield record, start, start
            elif record.cells["stop"].upper() in _NO_VALUE:
                raise self._no_stop(record)
            else:
                yield record, start, self._time(record, "stop")

    def _paired(self, records: list[_Record]) -> Iterator[tuple[_Record, float, float]]:
        started: dict[tuple[str, ...], _Record] = {}
        for record in sorted(records, key=lambda record: self._time(record, "start")):
            cells, time = record.cells, self._time(record, "start")
            key = cells["subject"], cells["label"], cells["modifiers"]
            match cells["status"].upper():
                case "POINT":
                    yield record, time, time
                case "START" if key in started:
                    raise self._no_stop(started[key])
                case "START":
                    started[key] = record
                case "STOP" if key in started:
                    yield started[key], self._time(started.pop(key), "start"), time
                case "STOP":
                    cause = f"the STOP of {cells['label']!r} has no START before it"
                    raise self._table.error(record.line, cause)
                case _:
                    cause = f"the status is {cells['status']!r}, not START, STOP or POINT"
                    raise self._table.error(record.line, cause)
        if started:
            raise self._no_stop(min(started.values(), key=lambda record: record.line))

    def _time(self, record: _Record, role: str) -> float:
        title = self._table.header[self._columns[role]]
        return self._times.value(record.line, record.cells[role], title)

    def _number(self, cell: str, record: _Record) -> float | None:
        """A length or an offset in seconds, if the export has one."""
        if (cell := cell.strip()) in _NO_VALUE:
            return None
        size = self._times.value(record.line, cell.removeprefix("-"), "a length or an offset")
        return -size if cell.startswith("-") else size

    def _no_stop(self, record: _Record) -> InputError:
        return self._table.error(record.line, f"the START of {record.cells['label']!r} has no STOP")
