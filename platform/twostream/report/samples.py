"""A sheet of frames with their flow, for looking into a store."""

import io
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from twostream.errors import InputError
from twostream.flow.colour import colour_flow
from twostream.report.svg import shorten
from twostream.store.layers import Layer
from twostream.store.video import StoredVideo

_COLUMNS = 6


class Shot(NamedTuple):
    video: StoredVideo
    start: float
    end: float | None
    caption: str


def contact_sheet(layer: Layer | None, shots: Sequence[Shot]) -> bytes:
    """A PNG of each shot's middle frame, above its flow."""
    kinds, rows = 1 + bool(layer), -(-len(shots) // _COLUMNS)
    figure = Figure((9.6, rows * (0.35 + 1.45 * kinds)), dpi=100, layout="constrained")
    for number, (video, start, end, caption) in enumerate(shots, 1):
        frames = video.frames_between(start, end)
        middle = [frames[(len(frames) - 1) // 2]]
        pictures = [video.frames(middle)[0]]
        with suppress(InputError):  # The store may lack this video's flow.
            pictures += [colour_flow(video.flow(layer, middle)[0])] if layer else []
        axes = figure.add_subplot(rows, _COLUMNS, number)
        axes.imshow(np.vstack(pictures))
        axes.set_axis_off()
        title = "\n".join(shorten(line, 168) for line in caption.split("\n"))
        axes.set_title(title, size=8, parse_math=False)  # Names are text, dollar signs and all.
    png = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure.savefig(png, format="png", bbox_inches="tight")
    return png.getvalue()
