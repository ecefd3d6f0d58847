"""The parts that all pictures share. Their text stays text, for the browser to draw."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from markupsafe import Markup, escape

WIDTH = 440  # pixels that fit MLflow's preview
LINE = 20
INK, MUTED, RULE, PALE = "#1c2430", "#5a6472", "#d9dee5", "#f1f3f6"
STREAM_NAMES = {"rgb": "RGB", "flow": "Flow", "fused": "Fused"}
STREAM_COLOURS = {"rgb": "#d55e00", "flow": "#0072b2", "fused": "#009e73"}
# Okabe and Ito's colours, which colour-blind people can tell apart.
_PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#444444", "#c9b800")
_NOT_XML = re.compile(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]")

Style = Literal["line", "dashed", "box", "ring"]


class Key(NamedTuple):
    """How a legend shows an entry."""

    colour: str
    style: Style = "box"


def element(tag: str, *children: str, **attributes: object) -> Markup:
    """Children that are not elements are escaped. `text_anchor` stands for `text-anchor`."""
    values = "".join(
        f' {name.strip("_").replace("_", "-")}="{escape(_short(value))}"'
        for name, value in attributes.items()
        if value is not None
    )
    inside = _NOT_XML.sub(" ", Markup().join(children))
    return Markup(f"<{tag}{values}>{inside}</{tag}>")


def picture(parts: Iterable[Markup], width: float, height: float, kind: str) -> Markup:
    """The page's style sheet sizes it by its `kind`. A timeline stretches, and the others scale."""
    return element(
        "svg",
        element("rect", width="100%", height="100%", fill="#fff"),
        *parts,
        xmlns="http://www.w3.org/2000/svg",
        class_=kind,
        width=width,
        height=height,
        viewBox=None if kind == "timeline" else f"0 0 {_short(width)} {_short(height)}",
        style=f"--width: {width:.0f}px",
        font_family="system-ui, sans-serif",
        font_size=12,
        fill=INK,
    )


def label(text: str, x: float | str, y: float, anchor: str = "middle") -> Markup:
    """Of an axis or a tick."""
    return element("text", text, x=x, y=y, text_anchor=anchor, fill=MUTED)


def stroke(points: Sequence[tuple[float, float]], key: Key, width: float = 2) -> Markup:
    return element(
        "polyline",
        points=" ".join(f"{x:.1f},{y:.1f}" for x, y in points),
        fill="none",
        stroke=key.colour,
        stroke_width=width,
        stroke_linejoin="round",
        stroke_dasharray="4 3" if key.style == "dashed" else None,
    )


def ring(x: float, y: float, colour: str) -> Markup:
    return element("circle", cx=x, cy=y, r=6, fill="none", stroke=colour, stroke_width=2)


def legend(entries: Mapping[str, Key], top: float) -> tuple[list[Markup], float]:
    """Its entries in as many columns as fit a narrow picture, and where it ends."""
    widest = max(map(text_width, entries), default=0)
    columns = min(max(int(0.94 * WIDTH // (widest + 32)), 1), 6)
    drawn = [
        element(
            "svg",
            _swatch(key),
            element("text", name, x=20, y=12),
            x=f"{3 + 94 * (number % columns) / columns:.1f}%",
            y=top + number // columns * LINE,
        )
        for number, (name, key) in enumerate(entries.items())
    ]
    return drawn, top + -(-len(entries) // columns) * LINE


def colour(number: int) -> str:
    """Beyond the palette, steps of the golden angle keep neighbouring hues far apart."""
    if number < len(_PALETTE):
        return _PALETTE[number]
    return f"hsl({number * 137.5 % 360:.0f}, 60%, {(35, 50, 65)[number % 3]}%)"


def text_width(text: str) -> int:
    """An estimate in pixels, since only the browser knows its fonts."""
    return sum(12 if unicodedata.east_asian_width(letter) in "WF" else 7 for letter in text)


def shorten(text: str, pixels: float) -> str:
    """It loses its middle, because long names tend to differ at their ends."""
    if (width := text_width(text)) <= pixels:
        return text
    kept = max(int(len(text) * (pixels - 12) / width / 2), 1)
    return f"{text[:kept]}…{text[-kept:]}"


def _swatch(key: Key) -> Markup:
    if key.style == "box":
        return element("rect", x=2, y=2, width=12, height=12, rx=2, fill=key.colour)
    return ring(8, 8, key.colour) if key.style == "ring" else stroke([(0, 8), (16, 8)], key)


def _short(value: object) -> object:
    return f"{round(value, 2):g}" if isinstance(value, float) else value
