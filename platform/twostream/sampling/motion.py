"""From stored fields to a snippet's, which are in pixels for each of the model's frames."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from twostream.sampling.clip import Clip
from twostream.sampling.config import FlowInput, sources
from twostream.store.codec import ZERO_LEVEL, QuantisedField, quantise


def stack_fields(clip: Clip, snippet: FlowInput, moment: float) -> list[QuantisedField]:
    motions = clip.timing.motions(snippet, moment)
    stored = {
        source: clip.fields(source, {r for m in motions if m.direction == source for r in m.rows})
        for source in sources(snippet)
    }
    fields = []
    for direction, rows, duration in motions:
        chain = [stored[direction][row] for row in rows]
        if len(chain) > 1:
            chain = [quantise(np.sum(list(follow_trajectories(chain, clip.height)), axis=0))]
        fields.append(QuantisedField(chain[0].levels, chain[0].pixels_per_level / duration))
    if snippet.stacking == "trajectory":
        return list(map(quantise, follow_trajectories(fields, clip.height)))
    return fields


def follow_trajectories(
    fields: Sequence[QuantisedField], frame_height: int
) -> Iterator[np.ndarray]:
    """Each field [H,W,2], sampled where the fields before it have carried the pixel."""
    height, width = fields[0].levels.shape[1:]  # They may be stored smaller than their frames.
    points = np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float32)
    for levels, pixels_per_level in fields:
        field = (cv2.merge(list(levels)).astype(np.float32) - ZERO_LEVEL) * pixels_per_level
        step = cv2.remap(field, points, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        points += step * (height / frame_height)
        yield step
