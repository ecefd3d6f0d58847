"""One HTML file with everything inside it. Beside it go its figures as PNG and tables as CSV."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources

import jinja2

from twostream.inference.tables import Cell, as_csv
from twostream.storage import Location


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
            text = as_csv([block.columns, *block.rows])
            (folder / f"tables/{block.name}.csv").write_bytes(text.encode("utf-8-sig"))
    source = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    page = jinja2.Template(source, autoescape=True).render(title=title, about=about, blocks=blocks)
    (folder / "report.html").write_bytes(page.encode())
