"""A confusion matrix whose cells lead to their videos."""

from collections.abc import Callable, Sequence

import numpy as np
from markupsafe import Markup

from twostream.report import svg
from twostream.report.svg import element

_MOST_WITH_COUNTS = 30  # classes; with more, a cell has no room for its number
_RIGHT, _WRONG = "#3d7fb8", "#d9352b"
_SCALE = (0.01, 0.1, 0.25, 0.5, 1)


def confusion_svg(
    counts: np.ndarray,
    shares: np.ndarray,
    classes: Sequence[str],
    link: Callable[[int, int], str | None],
) -> str:
    """The counts and their shares are [true, predicted]. `link` gives a cell's target."""
    size, has_counts = len(classes), len(classes) <= _MOST_WITH_COUNTS
    font = 12 if has_counts else 9
    side = max(6 + 7 * len(str(counts.max())), min(210 // size, 40), 20) if has_counts else 9
    room = max(svg.WIDTH - size * side - 30, 130 if size <= 16 else 210)
    names = _distinct([svg.shorten(name, room) for name in classes])
    edge = 30 + max(map(svg.text_width, names)) * font // 12
    end = edge + size * side

    def middle(number: int) -> float:
        return edge + (number + 0.5) * side + font / 3

    frame = {"x": edge, "y": edge, "width": size * side, "height": size * side}
    parts = [
        element("rect", fill="none", stroke=svg.RULE, **frame),
        svg.label("Predicted class", (edge + end) / 2, 11),
        element("g", svg.label("True class", -(edge + end) / 2, 11), transform="rotate(-90)"),
    ]
    # In a large matrix, stripes lead the eye from a cell to its names.
    for start in range(edge + side, end, 2 * side) if size > 10 else ():
        for band in ({"y": start, "height": side}, {"x": start, "width": side}):
            parts.append(element("rect", fill=svg.INK, opacity=0.03, **frame | band))
    for number, name in enumerate(names):
        text, at = (name, element("title", classes[number])), middle(number)
        parts += [
            element("text", *text, x=edge - 5, y=at, font_size=font, text_anchor="end"),
            element("text", *text, x=5 - edge, y=at, font_size=font, transform="rotate(-90)"),
        ]
    for row, column in np.argwhere(counts).tolist():
        count, share = counts[row, column], shares[row, column]
        x, y = edge + column * side, edge + row * side
        tip = f"{classes[row]} → {classes[column]}: {count:,} ({share:.0%})"
        cell = [_square(x, y, side, share, _RIGHT if row == column else _WRONG)]
        if has_counts:
            ink, place = "#fff" if share > 0.6 else svg.INK, {"x": x + side / 2, "y": middle(row)}
            cell.append(element("text", str(count), text_anchor="middle", fill=ink, **place))
        target = link(row, column)
        parts.append(element("a" if target else "g", element("title", tip), *cell, href=target))
    return svg.picture(parts + _scale(end + 12), max(end + 2, 330), end + 62, "matrix")


def _distinct(names: Sequence[str]) -> list[str]:
    """Names that were shortened to the same text get a number."""
    return [f"{name} #{n}" if names.count(name) > 1 else name for n, name in enumerate(names, 1)]


def _square(x: float, y: float, side: float, share: float, colour: str) -> Markup:
    """The square root and the floor keep a rare confusion visible beside the diagonal."""
    strength = 0.12 + 0.88 * float(share) ** 0.5
    return element("rect", x=x, y=y, width=side, height=side, fill=colour, opacity=strength)


def _scale(top: float) -> list[Markup]:
    parts = [svg.label("Share of the row", 112, top + 44, "end")]
    for line, (name, colour) in enumerate({"right": _RIGHT, "wrong": _WRONG}.items()):
        y = top + 16 * line
        parts.append(svg.label(name, 112, y + 11, "end"))
        parts += [_square(132 + 40 * n, y, 14, share, colour) for n, share in enumerate(_SCALE)]
    return parts + [svg.label(f"{s:.0%}", 139 + 40 * n, top + 44) for n, s in enumerate(_SCALE)]
