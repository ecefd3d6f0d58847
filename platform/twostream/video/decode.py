"""Frames from a video file: upright RGB at one size, streamed on one thread.

A fault in the file's content raises `VideoError`; a file that cannot be read raises `OSError`.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from twostream.video.config import FrameConfig
from twostream.video.errors import VideoError
from twostream.video.picture import Converter, Picture
from twostream.video.seeking import FrameIndex, frame_index
from twostream.video.source import Source, open_source
from twostream.video.timeline import Shown, Timeline

__all__ = ["VideoError", "VideoInfo", "count_frames", "pick_frames", "probe", "read_frames"]


class VideoInfo(NamedTuple):
    """What `read_frames` will yield."""

    width: int
    height: int
    fps: float
    estimated_frames: int  # from the header, which may be wrong; at least 1


def probe(path: Path, config: FrameConfig) -> VideoInfo:
    """Decodes the first frame only."""
    with _open_reader(path, config) as reader:
        source = reader.source
        fps = config.fps or float(source.rate)
        estimate = round(source.seconds * fps) or source.stream.frames
        return VideoInfo(reader.convert.width, reader.convert.height, fps, max(estimate, 1))


def read_frames(
    path: Path, config: FrameConfig, start: int = 0, stop: int | None = None
) -> Iterator[Picture]:
    """Exactly frames `start` to `stop` of the whole video, or as many of them as it has."""
    if stop is not None and stop <= start:
        return
    with _open_reader(path, config, start) as reader:
        for frame, number, positions in reader.shown:
            end = positions.stop if stop is None else min(positions.stop, stop)
            if end == stop and (index := frame_index(path)):
                index.confirm(number, reader.source.stamp(frame))
            for _ in range(max(positions.start, start), end):
                yield reader.convert(frame)
            if end == stop:
                return


def count_frames(path: Path, config: FrameConfig) -> int:
    """How many frames `read_frames` yields. Decodes them all, and converts none."""
    with _open_reader(path, config) as reader:
        return sum(len(shown.positions) for shown in reader.shown)


def pick_frames(path: Path, config: FrameConfig, indices: Iterable[int]) -> dict[int, Picture]:
    """The frames of `read_frames` at these positions, in one pass that converts no others."""
    wanted = {int(index) for index in indices}
    picked: dict[int, Picture] = {}
    with _open_reader(path, config) as reader:
        for frame, _, positions in reader.shown:
            picked |= {index: reader.convert(frame) for index in positions if index in wanted}
            if len(picked) == len(wanted):
                return picked
    raise IndexError(f"The video has no frame {min(wanted - picked.keys())}.")


class _Reader:
    """A source, with the geometry and the clock that its first frame sets."""

    def __init__(self, source: Source, config: FrameConfig) -> None:
        frames = source.decode(source.packets())
        first = next(frames, None)
        if first is None:
            raise VideoError("No frame of the video decodes.")
        self.source = source
        self.convert = Converter(first, source.stream.sample_aspect_ratio, config.short_side)
        self._timeline = Timeline(source, first, config.fps)
        self.shown: Iterator[Shown] = self._timeline.place(chain([first], frames), 0)

    def skip_towards(self, position: int, index: FrameIndex) -> bool:
        """Move to a keyframe at or before an output position. False spoils this reader."""

        def first_position(number: int) -> int:
            return self._timeline.position(number, index.stamps[number])

        wanted = bisect_right(range(len(index.stamps)), position, key=first_position) - 1
        if index.key_before(wanted) <= 0:
            return True
        landing = index.seek(self.source, wanted)
        if landing is not None:
            number, frames = landing
            self.shown = self._timeline.place(frames, number)
        return landing is not None


@contextmanager
def _open_reader(path: Path, config: FrameConfig, start: int = 0) -> Iterator[_Reader]:
    """A reader at or before output position `start`."""
    if start > 0 and (index := frame_index(path)):
        with open_source(path) as source:
            reader = _Reader(source, config)
            if reader.skip_towards(start, index):
                yield reader
                return
    with open_source(path) as source:
        yield _Reader(source, config)
