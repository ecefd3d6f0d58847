"""Charts of values against values, and of values by name."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from markupsafe import Markup

from twostream.report import svg
from twostream.report.axes import Axis
from twostream.report.svg import Key, element

_LEFT, _RIGHT, _TOP, _BOTTOM = 44, svg.WIDTH - 16, 26, 196  # the plot's edges, in pixels
_MOST_DOTS = 25  # A longer line goes without.
_ROW = 32


class Series(NamedTuple):
    points: Iterable[tuple[float, float]]
    colour: str
    style: svg.Style = "line"  # A box is a bar, at a whole x.


class Mark(NamedTuple):
    value: float
    colour: str
    span: tuple[float, float] | None = None  # the ends of a line through it
    is_ringed: bool = False


def plot(series: Sequence[Series], x: Axis, y: Axis, keys: Mapping[str, Key]) -> str:
    """Bars stand side by side, so that equal values do not hide each other."""
    parts = [svg.label(y.title, 0, 12, "start"), *_x_axis(x, _LEFT, _BOTTOM)]
    for tick in y.ticks:
        level = y.place(tick, _BOTTOM, _TOP)
        parts.append(svg.stroke([(_LEFT, level), (_RIGHT, level)], Key(svg.RULE), 1))
        parts.append(svg.label(f"{tick:g}", _LEFT - 8, level + 4, "end"))
    bar = 0.8 * (_RIGHT - _LEFT) / (x.high - x.low or 1) / max(len(series), 1)
    for number, (values, colour, style) in enumerate(series):
        points = [
            (x.place(a, _LEFT, _RIGHT), y.place(b, _BOTTOM, _TOP))
            for a, b in values
            if math.isfinite(b)
        ]
        if style == "box":
            shift = (number - (len(series) - 1) / 2) * bar
            sides = ([(a + shift, _BOTTOM), (a + shift, b)] for a, b in points)
            parts += [svg.stroke(ends, Key(colour), 0.85 * bar) for ends in sides]
        elif style == "ring":
            parts += [svg.ring(a, b, colour) for a, b in points]
        else:
            parts.append(svg.stroke(points, Key(colour, style), 2.2 if style == "line" else 1.5))
            if style == "line" and len(points) <= _MOST_DOTS:
                parts += [element("circle", cx=a, cy=b, r=2.5, fill=colour) for a, b in points]
    return _finish(parts, keys, _BOTTOM)


def by_name(rows: Mapping[str, Sequence[Mark]], x: Axis, keys: Mapping[str, Key]) -> str:
    """Each name stands above its marks, where it has the whole width."""
    left, bottom = 16, len(rows) * _ROW + 6

    def at(value: float) -> float:
        return x.place(value, left, _RIGHT)

    parts = [*_x_axis(x, left, bottom), svg.stroke([(at(0), 0), (at(0), bottom)], Key(svg.RULE))]
    for number, (name, marks) in enumerate(rows.items()):
        y, text = number * _ROW + 24, svg.shorten(name, _RIGHT - left)
        parts.append(element("text", text, element("title", name), x=left + 5, y=y - 10))
        parts.append(svg.stroke([(left, y), (_RIGHT, y)], Key(svg.RULE), 1))
        for value, colour, span, is_ringed in marks:
            parts += [svg.stroke([(at(end), y) for end in span], Key(colour), 3)] if span else []
            parts.append(element("circle", cx=at(value), cy=y, r=4, fill=colour, opacity=0.8))
            parts += [svg.ring(at(value), y, svg.INK)] if is_ringed else []
    return _finish(parts, keys, bottom)


def stream_keys(streams: Iterable[str]) -> dict[str, Key]:
    return {svg.STREAM_NAMES[name]: Key(svg.STREAM_COLOURS[name], "line") for name in streams}


def _x_axis(x: Axis, left: float, bottom: float) -> list[Markup]:
    ticks = [svg.label(f"{tick:g}", x.place(tick, left, _RIGHT), bottom + 17) for tick in x.ticks]
    return [*ticks, svg.label(x.title, (left + _RIGHT) / 2, bottom + 35)]


def _finish(parts: list[Markup], keys: Mapping[str, Key], bottom: float) -> str:
    legend, height = svg.legend(keys, bottom + 44)
    return svg.picture(parts + legend, svg.WIDTH, height, "chart")
