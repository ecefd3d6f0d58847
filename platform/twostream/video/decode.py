"""Frames from a video file or a frame folder: upright RGB at one size, streamed on one thread.

A fault of the video raises `VideoError`. A missing file or a failing disk raises `OSError`.
"""

import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from twostream.video.config import FrameConfig
from twostream.video.errors import VideoError, unreadable_as_video_error
from twostream.video.file_reader import FileReader
from twostream.video.folder_reader import FolderReader
from twostream.video.picture import Picture

__all__ = [
    "VideoError",
    "VideoInfo",
    "frame_times",
    "pick_frames",
    "probe",
    "read_frames",
    "read_picked",
    "read_timed_frames",
]


class VideoInfo(NamedTuple):
    """What `read_frames` will yield."""

    width: int
    height: int
    fps: float
    estimated_frames: int  # at least 1; `frame_times` gives the exact number


def probe(path: Path, config: FrameConfig) -> VideoInfo:
    """The size, rate and length of a video, for which only its opening is decoded."""
    reader = _reader(path, config)
    return VideoInfo(*reader.convert.size, reader.fps, reader.estimated_frames)


def read_timed_frames(
    path: Path, config: FrameConfig, start: int = 0, stop: int | None = None
) -> Iterator[tuple[float, Picture]]:
    """Exactly frames `start` to `stop` of the whole video, or as many of them as it has.

    Each comes with the seconds after the video's first frame at which its picture appeared, so a
    picture that `config.fps` repeats has the same time again.
    """
    yield from _reader(path, config).read(range(start, sys.maxsize if stop is None else stop))


def read_frames(
    path: Path, config: FrameConfig, start: int = 0, stop: int | None = None
) -> Iterator[Picture]:
    """The pictures of `read_timed_frames`."""
    return (picture for _, picture in read_timed_frames(path, config, start, stop))


def frame_times(path: Path, config: FrameConfig) -> NDArray[np.float64]:
    """The times of `read_timed_frames`, [N]. Most videos give them without being decoded."""
    return np.fromiter(_reader(path, config).times(), np.float64)


def pick_frames(path: Path, config: FrameConfig, indices: Iterable[int]) -> dict[int, Picture]:
    """The frames of `read_frames` at these positions."""
    wanted = sorted({int(index) for index in indices})
    return dict(zip(wanted, read_picked(path, config, wanted), strict=True))


def read_picked(path: Path, config: FrameConfig, rising: Sequence[int]) -> Iterator[Picture]:
    """The same one at a time. It skips what it can of the other frames."""
    if rising and rising[0] < 0:
        raise IndexError(f"The video has no frame {rising[0]}.")
    count = 0
    for _, picture in _reader(path, config).read(rising):
        count += 1
        yield picture
    if count < len(rising):
        raise IndexError(f"The video has no frame {rising[count]}.")


def _reader(path: Path, config: FrameConfig) -> FileReader | FolderReader:
    with unreadable_as_video_error():
        return FolderReader(path, config) if path.is_dir() else FileReader(path, config)
