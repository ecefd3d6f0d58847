"""One HTML file with everything inside it. Beside it go its figures as PNG and tables as CSV."""

from base64 import b64encode
from collections.abc import Sequence
from datetime import datetime
from hashlib import sha256
from importlib.metadata import distribution

import jinja2
import resvg_py

from twostream.inference.tables import as_csv
from twostream.report.axes import clock
from twostream.report.blocks import (
    CASES_AT_FIRST,
    Figure,
    Gallery,
    Link,
    Opening,
    Section,
    Table,
    flattened,
)
from twostream.report.clips import film
from twostream.sampling.clip import ClipSource
from twostream.storage import Location

# A server may have no fonts of its own.
_FONT = distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf")


def write_report(
    folder: Location,
    opening: Opening,
    sections: Sequence[Section],
    source: ClipSource | None = None,
) -> None:
    """The galleries' clips come from `source`."""
    blocks = [block for section in sections for block in flattened(section.blocks)]
    for block in blocks:
        if isinstance(block, Figure):
            (folder / f"figures/{block.name}.png").write_bytes(_as_png(block.svg))
        elif isinstance(block, Table):
            rows = ([c.value if isinstance(c, Link) else c for c in row] for row in block.rows)
            text = as_csv([block.columns, *rows])
            (folder / f"tables/{block.name}.csv").write_bytes(text.encode("utf-8-sig"))
    galleries = [block for block in blocks if isinstance(block, Gallery)]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.tests["a"] = lambda value, kind: type(value).__name__ == kind
    script = templates.get_template("preview.js").render()
    page = templates.get_template("page.html").render(
        opening=opening,
        sections=[section for section in sections if section.blocks],
        galleries=galleries,
        clips=film(galleries, source) if source else {},
        script=script,
        script_digest=b64encode(sha256(script.encode()).digest()).decode(),
        clock=clock,
        cases_at_first=CASES_AT_FIRST,
        written=when(datetime.now().timestamp()),
    )
    (folder / "report.html").write_bytes(page.encode())


def when(timestamp: float) -> str:
    return f"{datetime.fromtimestamp(timestamp).astimezone():%Y-%m-%d %H:%M %Z}"


def _as_png(svg: str) -> bytes:
    fonts = [str(_FONT)]
    return resvg_py.svg_to_bytes(svg, zoom=2, font_files=fonts, sans_serif_family="DejaVu Sans")
