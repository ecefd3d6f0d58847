"""Frames from a video file: upright RGB at one size, streamed on one thread.

A fault in the file's content raises `VideoError`; a file that cannot be read raises `OSError`.
"""

import sys
from bisect import bisect_right
from collections import deque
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

_LONG_FRAMES = 1024  # extraction, too, trusts the index only beyond this
_WORTH_SEEKING = 250  # frames; the usual distance between keyframes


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
    """How many frames `read_frames` yields. It converts none."""
    return max(shown.positions.stop for shown, _ in _decode_from(path, config, sys.maxsize))


def pick_frames(path: Path, config: FrameConfig, indices: Iterable[int]) -> dict[int, Picture]:
    """The frames of `read_frames` at these positions. It converts no others."""
    wanted = deque(sorted({int(index) for index in indices}))
    picked: dict[int, Picture] = {}
    can_skip = _index_if_long(path) is not None
    while wanted:
        before = len(picked)
        for (frame, _, positions), convert in _decode_from(path, config, wanted[0]):
            while wanted and wanted[0] in positions:
                picked[wanted.popleft()] = convert(frame)
            if not wanted:
                return picked
            if can_skip and len(picked) > before and wanted[0] > positions.stop + _WORTH_SEEKING:
                break
        else:
            raise IndexError(f"The video has no frame {wanted[0]}.")
    return picked


def _decode_from(path: Path, config: FrameConfig, start: int) -> Iterator[tuple[Shown, Converter]]:
    """From at or before a position: in a short video, from its beginning."""
    index = _index_if_long(path)
    with _open_reader(path, config, start if index else 0) as reader:
        for shown in reader.shown:
            if index:
                index.confirm(shown.number, reader.source.stamp(shown.frame))
            yield shown, reader.convert


def _index_if_long(path: Path) -> FrameIndex | None:
    index = frame_index(path)
    return index if index and len(index.stamps) > _LONG_FRAMES else None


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
