"""The times in a table's cells: numbers, mm:ss and hh:mm:ss.ff, with a decimal point or comma."""

import re
from collections.abc import Collection

from twostream.datasets.table import Table

SECONDS = "s|secs?|seconds?"
_NUMBER = r"[0-9]{1,9}(?:[.,][0-9]*)?(?:e[+-]?[0-9]{1,2})?|[.,][0-9]+"
_TIME = re.compile(rf"(?:(?:([0-9]{{1,4}}):)?([0-9]{{1,4}}):)?({_NUMBER}) ?(?:{SECONDS})?", re.I)
_THOUSANDS_MARK = re.compile(r"(?<=[0-9])(\s(?=[0-9]{3}\b)|,(?=[0-9]{3}\.)|\.(?=[0-9]{3},))")
_MAYBE_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}([.,])[0-9]{3}")


class TimeCells:
    def __init__(self, table: Table, decimal_marks: Collection[str]) -> None:
        self._table, self._marks = table, decimal_marks

    def value(self, number: int, cell: str, title: str, per_second: int = 1) -> float:
        """The seconds in a cell of row `number`. A bare number is divided by `per_second`."""
        if (unsure := _MAYBE_THOUSANDS.fullmatch(cell)) and unsure[1] not in self._marks:
            raise self._table.error(
                number, f"{title} is {cell!r}, where {unsure[1]!r} may mark thousands or decimals"
            )
        if found := _TIME.fullmatch(_THOUSANDS_MARK.sub("", cell)):
            hours, minutes = int(found[1] or 0), int(found[2] or 0)
            seconds = float(found[3].replace(",", "."))
            if found[2] is None:
                return round(seconds / per_second, 9)
            if seconds < 60 and (found[1] is None or minutes < 60):
                return round(3600 * hours + 60 * minutes + seconds, 9)
        raise self._table.error(number, f"{title} is {cell!r}, not seconds, mm:ss or hh:mm:ss.ff")

    def frame(self, number: int, cell: str, title: str) -> float:
        if not (found := re.fullmatch(r"([0-9]{1,9})([.,]0)?", cell)):
            raise self._table.error(number, f"{title} is {cell!r}, not a frame's number")
        return float(found[1])


def decimal_marks(table: Table, columns: Collection[int]) -> set[str]:
    """What other cells show "1.250" or "1,250" to mean, or else the table's delimiter."""
    cells = {row[at] for _, row in table.rows for at in columns}
    plain = [cell for cell in cells if not _MAYBE_THOUSANDS.fullmatch(cell)]
    if marks := {mark for cell in plain for mark in ".," if mark in cell}:
        return marks
    if table.delimiter != ";":
        return {"."}
    return {","} if any(cell.strip("0") for cell in plain) else {".", ","}
