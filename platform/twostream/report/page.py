"""One HTML file with everything inside it. Beside it go its figures as PNG and tables as CSV."""

import base64
import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources

import jinja2

from twostream.storage import Location

Cell = str | int | float | None


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    shown: int = 15  # rows on the page; the CSV has them all


@dataclass(frozen=True)
class Picture:
    name: str
    title: str
    png: bytes
    note: str = ""

    @property
    def data_uri(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.png).decode()


Block = Table | Picture


def write_report(folder: Location, title: str, about: str, blocks: Sequence[Block]) -> None:
    for block in blocks:
        if isinstance(block, Picture):
            (folder / f"figures/{block.name}.png").write_bytes(block.png)
        else:
            (folder / f"tables/{block.name}.csv").write_bytes(_as_csv(block))
    source = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    page = jinja2.Template(source, autoescape=True).render(title=title, about=about, blocks=blocks)
    (folder / "report.html").write_bytes(page.encode())


def _as_csv(table: Table) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(_as_text, row) for row in (table.columns, *table.rows))
    return text.getvalue().encode("utf-8-sig")


def _as_text(cell: Cell) -> Cell:
    """A spreadsheet would run a name such as `=1+1`, unless an apostrophe comes first."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell
