"""What an extraction still has to compute."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from twostream.datasets.sample import VideoFile
from twostream.store.index import LayerIndex
from twostream.store.layers import FRAMES, Layer
from twostream.store.reader import Store
from twostream.store.shard import SEGMENT_FRAMES

_FURTHEST = 1000 * SEGMENT_FRAMES  # how far ahead a header's frame count is believed


class Piece(NamedTuple):
    """One segment of one video, to be computed for some layers."""

    video: str  # the id of a file that has this content
    content: str
    start: int
    layers: tuple[Layer, ...]
    weight: float  # the bytes of the file that it stands for, as a guess at the work
    known_until: int  # segments that start after this are neither stored nor planned
    crashes: int = 0
    modified_ns: int = 0  # of the file, when its content was read

    def followers(self, total_frames: int) -> list["Piece"]:
        """The unplanned pieces after this one, if the video has so many frames."""
        starts = range(
            self.start + SEGMENT_FRAMES, min(total_frames, _FURTHEST + self.start), SEGMENT_FRAMES
        )
        if self.start < self.known_until or not starts:
            return []
        weight = self.weight / (len(starts) + 1)
        return [
            self._replace(start=start, weight=weight, known_until=starts[-1]) for start in starts
        ]


def plan(store: Store, files: Iterable[VideoFile], layers: Sequence[Layer]) -> list[Piece]:
    """The missing segments of new and unfinished videos, largest file first."""
    files = list(files)
    unfinished: dict[str, VideoFile] = {}
    for layer in layers:
        holds = store.index(layer).holds
        for file in (file for file in files if not holds(file.content)):
            # The newest copy stands for all, so that touching any of them retries a failure.
            if file.modified_ns >= unfinished.get(file.content, file).modified_ns:
                unfinished[file.content] = file
    frames, every_layer = store.index(FRAMES), tuple(layers)
    indexes = {layer: store.index(layer) for layer in layers}
    pieces = []
    for file in unfinished.values():
        if not any(file.content in index for index in indexes.values()):
            pieces.append(first_piece(file, every_layer))
        elif all(each.modified_ns != file.modified_ns for each in frames.failures(file.content)):
            pieces += _missing_pieces(file, indexes)
    return sorted(pieces, key=lambda piece: -piece.weight)


def first_piece(file: VideoFile, layers: tuple[Layer, ...]) -> Piece:
    """Where work begins on a video of which nothing is stored."""
    return Piece(file.id, file.content, 0, layers, file.size, 0, 0, file.modified_ns)


def _missing_pieces(file: VideoFile, indexes: dict[Layer, LayerIndex]) -> Iterator[Piece]:
    # What one layer holds shows how long the video is, so a new layer is planned all at once.
    stored = {start for index in indexes.values() for start in index.segments(file.content)}
    missing = {
        layer: set()
        if index.holds(file.content)
        else {*index.missing_starts(file.content), *stored} - index.segments(file.content).keys()
        for layer, index in indexes.items()
    }
    starts = sorted(set().union(*missing.values()))
    known_until = max(*starts, *stored, 0)
    for start in starts:
        needed = tuple(layer for layer, gaps in missing.items() if start in gaps)
        yield first_piece(file, needed)._replace(
            start=start, weight=file.size / len(starts), known_until=known_until
        )


def failures_in_job(
    store: Store, contents: Iterable[str], layers: Sequence[Layer], planned_ns: int
) -> dict[str, str]:
    """Why the job planned at that time gave up on each of these contents, if it did."""
    return {
        content: segment.error
        for content in contents
        for layer in layers
        for segment, _ in store.index(layer).placed(content)
        if segment.error and segment.planned_ns == planned_ns
    }
