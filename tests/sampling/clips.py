"""Clips with known contents, which have been through the store's codec."""

import numpy as np

from twostream.sampling.clip import Clip
from twostream.sampling.snippets import read_snippets
from twostream.sampling.timing import Timing
from twostream.sampling.views import Crop, View
from twostream.store import codec

SIDE = 32
WHOLE = Crop(1, 1, 0.5, 0.5)


def clip_of(frames=(), forward=(), backward=()):
    blobs = {
        "frames": [codec.encode_frame(np.uint8(frame)) for frame in frames],
        "forward": [codec.encode_field(np.float32(field)) for field in forward],
        "backward": [codec.encode_field(np.float32(field)) for field in backward],
    }
    count = len(frames) or len(forward) + 1
    height = len((*frames, *forward)[0])
    return Clip(
        Timing.of(count, None), height, lambda source, rows: [blobs[source][row] for row in rows]
    )


def uniform(*values, height=SIDE, width=SIDE):
    """A frame of one colour, or a field of one vector."""
    return np.broadcast_to(np.float32(values), (height, width, len(values)))


def seen(clip, snippet, *views):
    """[K,T,C,S,S], by default of one view of the whole first snippet."""
    batch = read_snippets(clip, {"stream": snippet}, views or [View(0, WHOLE, False)])
    return batch["stream"].values()[0].numpy()
