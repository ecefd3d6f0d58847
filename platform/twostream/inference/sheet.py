"""Rows of pictures under a title, each with its name and captions, as a PNG."""

import io
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from anyascii import anyascii
from matplotlib import font_manager
from matplotlib.figure import Figure

_DPI, _GAP, _LINE, _TITLE = 100, 4, 26, 44  # in pixels


class Row(NamedTuple):
    name: str
    pictures: Sequence[np.ndarray]  # squares of one size, RGB [S,S,3]
    captions: Sequence[str]  # one above each picture, or none


def draw_sheet(opening: str, name: str, rows: Sequence[Row]) -> bytes:
    """The title is `opening` and then `name`, which may be in any script."""
    pitch = len(rows[0].pictures[0]) + _GAP
    width = _LINE + pitch * max(len(row.pictures) for row in rows)
    height = _TITLE + sum(pitch + _LINE * bool(row.captions) for row in rows)
    figure = Figure((width / _DPI, height / _DPI), dpi=_DPI)
    text, families = legible(name)
    title = {"size": 14, "family": families, "parse_math": False, "va": "center"}
    figure.text(_LINE / width, 1 - _TITLE / 2 / height, opening + text, title)
    top = height - _TITLE  # Matplotlib counts upwards.
    for row in rows:
        lefts = [_LINE + pitch * column for column in range(len(row.pictures))]
        for left, caption in zip(lefts, row.captions, strict=False):
            figure.text(left / width, (top - _LINE + 2 * _GAP) / height, caption)
        top -= pitch + _LINE * bool(row.captions)
        for left, picture in zip(lefts, row.pictures, strict=True):
            box = (left / width, top / height, len(picture) / width, len(picture) / height)
            axes = figure.add_axes(box, frame_on=False, xticks=[], yticks=[])
            axes.imshow(picture)
            axes.set_ylabel(row.name if left == _LINE else "")
    png = io.BytesIO()
    figure.savefig(png, format="png", bbox_inches="tight", metadata={"Title": opening + name})
    return png.getvalue()


def legible(text: str) -> tuple[str, list[str]]:
    """The text, and installed font families that can draw it.

    Letters that none of them has are spelt in Latin ones, since they would be drawn as boxes.
    """
    text = re.sub(r"[\x00-\x1f\x7f]", " ", text)
    families: list[str] = []
    missing = set(text)
    installed = {font.name for font in font_manager.fontManager.ttflist if font.style == "normal"}
    for family in ["DejaVu Sans", *sorted(installed)]:
        if "lastresort" in family.lower().replace(" ", ""):  # This is the font of the boxes.
            continue
        file = font_manager.findfont(font_manager.FontProperties(family=[family]))
        font = font_manager.get_font(file)
        found = {letter for letter in missing if font.get_char_index(ord(letter))}
        if found or not families:
            families.append(family)
        if not (missing := missing - found):
            break
    spelt = {letter: anyascii(letter) or f"U+{ord(letter):04X}" for letter in missing}
    return "".join(spelt.get(letter, letter) for letter in text), families
