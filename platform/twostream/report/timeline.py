"""Events on a time axis, as an SVG picture.

Positions are in per cent of the width, so a page can stretch the picture and not its text.
"""

from collections.abc import Iterator, Mapping, Sequence

from markupsafe import Markup

from twostream.report import svg
from twostream.report.axes import Axis, clock, time_ticks
from twostream.report.svg import element

Span = tuple[float, float, str]
"""An event's start and end in seconds, and its class."""

_LANE = 16  # pixels


def timeline_svg(
    rows: Mapping[str, Sequence[Span]], seconds: float, classes: Sequence[str], start: float = 0
) -> str:
    """A band for each row, an axis from `start` to `seconds`, and a legend of what occurs.

    A class's colour follows from its place in `classes`, so it is the same in every picture.
    """
    axis = Axis("", start, seconds)
    colours = {name: svg.colour(number) for number, name in enumerate(classes)}
    parts, y = [], 0
    for title, events in rows.items():
        parts.append(element("text", title, x="3%", y=y + 15, font_weight=600))
        y += svg.LINE
        placed = list(_in_lanes(events, point_seconds=(seconds - start) / 80))
        height = 3 + _LANE * (1 + max((lane for lane, _ in placed), default=0))
        parts.append(element("rect", x="3%", y=y, width="94%", height=height, fill=svg.PALE))
        parts += [_mark(e, axis, y + 3 + lane * _LANE, colours[e[2]]) for lane, e in placed]
        y += height
    for time in time_ticks(start, seconds):
        x = _x(axis, time)
        parts.append(element("line", x1=x, x2=x, y1=y, y2=y + 5, stroke=svg.MUTED))
        parts.append(svg.label(clock(time), x, y + 18))
    present = {name for events in rows.values() for _, _, name in events}
    entries = {name: svg.Key(colour) for name, colour in colours.items() if name in present}
    legend, bottom = svg.legend(entries, y + 28)
    return str(svg.picture(parts + legend, 960, bottom, "timeline"))


def _mark(event: Span, axis: Axis, top: float, colour: str) -> Markup:
    start, end, name = event
    if end <= start:
        tip = element("title", f"{name}, at {clock(start)}")
        return element("circle", tip, cx=_x(axis, start), cy=top + 6.5, r=5, fill=colour)
    return element(
        "rect",
        element("title", f"{name}, {clock(start)} to {clock(end)}"),
        x=_x(axis, start),
        y=top,
        width=f"{axis.place(end, 3, 97) - axis.place(start, 3, 97):.3f}%",
        height=13,
        fill=colour,
        fill_opacity=0.8,
        stroke=colour,  # The outline keeps an event visible that is narrower than a pixel.
    )


def _x(axis: Axis, time: float) -> str:
    return f"{axis.place(time, 3, 97):.3f}%"


def _in_lanes(events: Sequence[Span], point_seconds: float) -> Iterator[tuple[int, Span]]:
    """Each event with the first lane in which it hides no other. A point needs room for its dot."""
    taken_until: list[float] = []
    for start, end, name in sorted(events):
        margin = 0 if end > start else point_seconds / 2
        lanes = (lane for lane, until in enumerate(taken_until) if until <= start - margin)
        lane = next(lanes, len(taken_until))
        taken_until[lane : lane + 1] = [end + margin]
        yield lane, (start, end, name)
