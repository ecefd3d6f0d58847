"""A video that a model is asked about."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np

from twostream.errors import InputError
from twostream.extraction.fields import require_two_frames
from twostream.sampling.timing import duration
from twostream.storage import Location, locate
from twostream.video.config import FrameConfig
from twostream.video.errors import VideoError
from twostream.video.files import local_video

VideoFile = str | os.PathLike | Location
Video = VideoFile | np.ndarray  # or frames in memory: uint8 RGB [T,H,W,3]


class OpenVideo(NamedTuple):
    times: np.ndarray  # [N]: of each frame, in seconds after the first
    read: Callable[[Sequence[int]], Iterator[np.ndarray]]  # rising positions to frames [H,W,3]

    @property
    def seconds(self) -> float:
        return duration(self.times)


@contextmanager
def open_video(video: Video, config: FrameConfig, fps: float | None = None) -> Iterator[OpenVideo]:
    """Its frames are those that a store with this config would hold.

    `fps` is the rate of frames in memory.
    """
    # Only these need PyAV, so a host without it can still load a model and score stored clips.
    from twostream.video.array_reader import ArrayReader
    from twostream.video.decode import frame_times, read_picked

    if not isinstance(video, VideoFile):
        reader = ArrayReader(video, fps, config)
        require_two_frames(len(times := reader.times()))
        yield OpenVideo(times, reader.read)
        return
    if fps is not None:
        raise InputError(f"fps is for frames in memory, and {video} has a rate of its own.")
    if not ((file := locate(video)).is_file() or file.is_folder()):
        raise InputError(f"There is no video file {video}.")
    try:
        with local_video(file) as path:
            times = frame_times(path, config)
            require_two_frames(len(times))
            yield OpenVideo(times, partial(read_picked, path, config))
    except VideoError as error:
        raise VideoError(f"{video}: {error}") from None
