"""Frames with their flow, for looking at."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import torch

from twostream.datasets.sample import Sample
from twostream.errors import InputError
from twostream.flow.colour import colour_flow
from twostream.inference.score_files import Scores
from twostream.report.drawing import drawing, shorten
from twostream.report.page import Block, Picture, Table
from twostream.sampling.clip import ClipSource
from twostream.store.layers import Layer
from twostream.store.video import StoredVideo

_COLUMNS = 6
_FLOW_NOTE = "In flow, hue is the direction of motion and saturation its speed."


class Shot(NamedTuple):
    video: StoredVideo
    start: float
    end: float | None
    caption: str


def contact_sheet(layer: Layer | None, shots: Sequence[Shot]) -> bytes:
    """A PNG of each shot's middle frame, above its flow."""
    kinds, rows = 1 + bool(layer), -(-len(shots) // _COLUMNS)
    with drawing(9.6, rows * (0.35 + 1.45 * kinds), _COLUMNS, rows) as made:
        for axes in made.axes:
            axes.set_axis_off()
        for axes, (video, start, end, caption) in zip(made.axes, shots, strict=False):
            frames = video.frames_between(start, end)
            middle = [frames[(len(frames) - 1) // 2]]
            pictures = [video.frames(middle)[0]]
            with suppress(InputError):  # The store may lack this video's flow.
                pictures += [colour_flow(video.flow(layer, middle)[0])] if layer else []
            axes.imshow(np.vstack(pictures))
            axes.set_title("\n".join(shorten(line, 24) for line in caption.split("\n")), size=8)
    return made.png


def examples(clips: ClipSource, samples: Sequence[Sample], scores: Scores) -> Iterator[Block]:
    layer, names = clips.flow_layers.get("forward"), scores.label_names()

    def sheet(rows: Sequence[int], caption: Callable[[int], str]) -> bytes:
        chosen = {row: samples[row] for row in rows}
        return contact_sheet(
            layer,
            [
                Shot(clips.store.video(s.content), s.start, s.end, caption(r))
                for r, s in chosen.items()
            ],
        )

    firsts = np.unique(names, return_index=True)[1][: 2 * _COLUMNS].tolist()
    yield Picture(
        "samples", "Sample frames", sheet(firsts, names.__getitem__), _FLOW_NOTE if layer else ""
    )

    probabilities = scores.objective.probabilities(torch.from_numpy(scores.values)).numpy()
    of_wrong_classes = np.where(scores.known_targets(), -1, probabilities)
    guesses, confidence = of_wrong_classes.argmax(1), of_wrong_classes.max(1)
    if wrong := sorted(
        np.flatnonzero(scores.hits() == 0).tolist(), key=lambda row: -confidence[row]
    ):
        taken_for = [scores.classes[guess] for guess in guesses]
        png = sheet(wrong[:_COLUMNS], lambda row: f"{names[row]}\ntaken for {taken_for[row]}")
        yield Picture("mistakes", "The most confident mistakes", png)
        rows = [[scores.videos[r], names[r], taken_for[r], float(confidence[r])] for r in wrong]
        columns = ["Video", "True class", "Taken for", "Probability"]
        yield Table("mistakes", "Mistakes", columns, rows, shown=10)
