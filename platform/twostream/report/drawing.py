"""One look for all figures."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

STREAM_NAMES = {"rgb": "RGB", "flow": "Flow", "fused": "Fused"}
STREAM_COLOURS = {"rgb": "#d55e00", "flow": "#0072b2", "fused": "#009e73"}

_STYLE: dict = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,  # class names are text, dollar signs and all
}


class Drawing:
    png = b""

    def __init__(self, axes: list[Axes]) -> None:
        self.axes = axes


@contextmanager
def drawing(width: float, height: float, columns: int = 1, rows: int = 1) -> Iterator[Drawing]:
    """Axes to draw on, in inches. The PNG is there once the context ends."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure = Figure((width, height), dpi=100, layout="constrained")
        made = Drawing(list(figure.subplots(rows, columns, squeeze=False).flat))
        yield made
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png", bbox_inches="tight")
        made.png = buffer.getvalue()


def shorten(name: str, most: int = 28) -> str:
    return name if len(name) <= most else name[: most - 1] + "…"
