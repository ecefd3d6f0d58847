"""Frames with their flow, for looking at."""

from collections.abc import Iterator, Sequence

import numpy as np

from twostream.flow.colour import colour_flow
from twostream.inference.score_files import Scores
from twostream.report.drawing import drawing, shorten
from twostream.report.page import Block, Picture, Table
from twostream.store.layers import Layer
from twostream.store.reader import Store

_COLUMNS = 6
_FLOW_NOTE = "In flow, hue is the direction of motion and saturation its speed."


def contact_sheet(
    store: Store, layer: Layer | None, videos: Sequence[str], captions: Sequence[str]
) -> bytes:
    """A PNG of each video's middle frame, above its flow."""
    kinds, rows = 1 + bool(layer), -(-len(videos) // _COLUMNS)
    with drawing(9.6, rows * (0.35 + 1.45 * kinds), _COLUMNS, rows) as made:
        for axes in made.axes:
            axes.set_axis_off()
        for axes, video, caption in zip(made.axes, videos, captions, strict=False):
            middle = [(store.num_frames(video) - 1) // 2]
            pictures = [store.frames(video, middle)[0]]
            if layer and store.holds(layer, video):
                pictures.append(
                    colour_flow(store.flow(video, middle, layer.name, layer.direction)[0])
                )
            axes.imshow(np.vstack(pictures))
            axes.set_title("\n".join(shorten(line, 24) for line in caption.split("\n")), size=8)
    return made.png


def examples(store: Store, layer: Layer | None, scores: Scores) -> Iterator[Block]:
    labels, guesses = scores.known_labels(), scores.values.argmax(1)
    classes, videos = scores.classes, scores.videos
    firsts = np.unique(labels, return_index=True)[1][: 2 * _COLUMNS]
    sheet = contact_sheet(
        store, layer, [videos[at] for at in firsts], [classes[labels[at]] for at in firsts]
    )
    yield Picture("samples", "Sample frames", sheet, _FLOW_NOTE if layer else "")

    confidence = np.exp(scores.values.max(1))
    wrong = sorted(np.flatnonzero(guesses != labels).tolist(), key=lambda at: -confidence[at])
    if wrong:
        captions = [f"{classes[labels[at]]}\ntaken for {classes[guesses[at]]}" for at in wrong]
        sheet = contact_sheet(store, layer, [videos[at] for at in wrong[:_COLUMNS]], captions)
        yield Picture("mistakes", "The most confident mistakes", sheet)
        rows = [
            [videos[at], classes[labels[at]], classes[guesses[at]], float(confidence[at])]
            for at in wrong
        ]
        yield Table(
            "mistakes",
            "Mistakes",
            ["Video", "True class", "Taken for", "Probability"],
            rows,
            shown=10,
        )
