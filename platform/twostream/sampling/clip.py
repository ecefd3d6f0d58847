"""One video as the sampler sees it, whether it comes from a store or from a file."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from twostream.store import codec
from twostream.store.codec import Blob, QuantisedField
from twostream.store.layers import FRAMES, Layer, Source
from twostream.store.reader import Store

ReadRows = Callable[[Source, Sequence[int]], Sequence[Blob]]


class Clip:
    """It keeps the rows last asked for, so views in order of time decode each row once."""

    def __init__(self, num_frames: int, read: ReadRows) -> None:
        self.num_frames = num_frames
        self._read = read
        self._frames: dict[int, np.ndarray] = {}
        self._fields: dict[Source, dict[int, QuantisedField]] = {"forward": {}, "backward": {}}

    @classmethod
    def stored(cls, store: Store, layers: Mapping[Source, Layer], video: str) -> "Clip":
        every = {"frames": FRAMES, **layers}
        return cls(
            store.num_frames(video), lambda source, rows: store.blobs(every[source], video, rows)
        )

    def frames(self, rows: Sequence[int]) -> list[np.ndarray]:
        """uint8 [H,W,3] each."""
        return self._decoded("frames", rows, self._frames, codec.decode_frame)

    def fields(self, direction: Source, rows: Sequence[int]) -> list[QuantisedField]:
        return self._decoded(direction, rows, self._fields[direction], codec.decode_field)

    def _decoded(
        self, source: Source, rows: Sequence[int], known: dict, decode: Callable[[Blob], object]
    ) -> list:
        for row in known.keys() - set(rows):
            del known[row]
        if new := sorted(set(rows) - known.keys()):
            known.update(zip(new, map(decode, self._read(source, new)), strict=True))
        return [known[row] for row in rows]
