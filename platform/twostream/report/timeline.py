"""Events on a time axis, as an SVG picture.

Positions are in per cent of the width, so a page can stretch the picture and not its text.
"""

import html
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence

from twostream.report.axes import clock, time_ticks

Span = tuple[float, float, str]
"""An event's start and end in seconds, and its class."""

_LANE, _LINE = 16, 20  # pixels
_NARROWEST = 440  # The legend fits a picture of this many pixels.
# Okabe and Ito's colours, which colour-blind people can tell apart.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#444444", "#c9b800")


def timeline_svg(rows: Mapping[str, Sequence[Span]], seconds: float, classes: Sequence[str]) -> str:
    """A band for each row, an axis, and a legend of the classes that occur.

    A class's colour follows from its place in `classes`, so it is the same in every picture.
    """
    seconds = seconds or 1
    colours = {name: _colour(number) for number, name in enumerate(classes)}

    def x(time: float) -> float:
        return 3 + 94 * min(max(time / seconds, 0), 1)

    bands, marks, y = [], [], 0
    for title, events in rows.items():
        marks.append(f'<text x="3%" y="{y + 15}" font-weight="600">{_text(title)}</text>')
        y += _LINE
        placed = list(_in_lanes(events, point_seconds=seconds / 80))
        for lane, (start, end, name) in placed:
            top, paint = y + 3 + lane * _LANE, f'fill="{colours[name]}"'
            if end > start:
                # The outline keeps an event visible that is narrower than a pixel.
                marks.append(
                    f'<rect x="{x(start):.3f}%" y="{top}" width="{x(end) - x(start):.3f}%" '
                    f'height="13" {paint} stroke="{colours[name]}" fill-opacity=".8">'
                    f"<title>{_text(name)}, {clock(start)} to {clock(end)}</title></rect>"
                )
            else:
                marks.append(
                    f'<circle cx="{x(start):.3f}%" cy="{top + 6.5}" r="5" {paint} stroke="#fff">'
                    f"<title>{_text(name)}, at {clock(start)}</title></circle>"
                )
        height = 3 + _LANE * (1 + max((lane for lane, _ in placed), default=0))
        bands.append(f'<rect x="3%" y="{y}" width="94%" height="{height}" fill="#f1f3f6"/>')
        y += height

    axis = [
        f'<line x1="{x(time):.3f}%" x2="{x(time):.3f}%" y1="{y}" y2="{y + 5}" stroke="#8a93a0"/>'
        f'<text x="{x(time):.3f}%" y="{y + 18}" text-anchor="middle" fill="#5a6472">'
        f"{clock(time)}</text>"
        for time in time_ticks(seconds)
    ]
    present = {name for events in rows.values() for _, _, name in events}
    legend, bottom = _legend({n: c for n, c in colours.items() if n in present}, y + 30)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" class="timeline" width="960" height="{bottom}" '
        'font-family="system-ui, sans-serif" font-size="12" fill="#1c2430">'
        '<rect width="100%" height="100%" fill="#fff"/>'
        + "\n".join([*bands, *marks, *axis, *legend])
        + "</svg>\n"
    )


def _in_lanes(events: Sequence[Span], point_seconds: float) -> Iterator[tuple[int, Span]]:
    """Each event with the first lane in which it hides no other. A point needs room for its dot."""
    taken_until: list[float] = []
    for start, end, name in sorted(events):
        margin = 0 if end > start else point_seconds / 2
        lanes = (lane for lane, until in enumerate(taken_until) if until <= start - margin)
        lane = next(lanes, len(taken_until))
        taken_until[lane : lane + 1] = [end + margin]
        yield lane, (start, end, name)


def _legend(colours: Mapping[str, str], top: int) -> tuple[list[str], int]:
    """Its entries, in as many columns as the longest name allows, and where it ends."""
    widest = max((_pixels(name) for name in colours), default=0)
    columns = min(max(_NARROWEST // (widest + 26), 1), 6)
    entries = [
        f'<svg x="{3 + 94 * (number % columns) / columns:.1f}%" '
        f'y="{top + number // columns * _LINE}"><rect width="12" height="12" fill="{colour}"/>'
        f'<text x="17" y="10.5">{_text(name)}</text></svg>'
        for number, (name, colour) in enumerate(colours.items())
    ]
    return entries, top + -(-len(colours) // columns) * _LINE


def _colour(number: int) -> str:
    """Beyond the palette, steps of the golden angle keep neighbouring hues far apart."""
    if number < len(_COLOURS):
        return _COLOURS[number]
    return f"hsl({number * 137.5 % 360:.0f}, 60%, {(35, 50, 65)[number % 3]}%)"


def _pixels(text: str) -> int:
    return sum(12 if unicodedata.east_asian_width(letter) in "WF" else 7 for letter in text)


def _text(text: str) -> str:
    """XML cannot hold control characters, even escaped."""
    return html.escape(re.sub(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]", " ", text))
