"""Frames to an MP4 file."""

from collections.abc import Iterable
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import (
    ColorPrimaries,
    ColorRange,
    Colorspace,
    ColorTrc,
    VideoReformatter,
)
from av.video.stream import VideoStream

from twostream.errors import InputError
from twostream.video.picture import Picture


def write_video(
    path: Path, frames: Iterable[Picture], fps: float, *, lossless: bool = False
) -> None:
    """Stream RGB frames of one size into H.264 in MP4, whatever the path's extension.

    By default the file plays anywhere, which takes even sizes: an odd one gets its last row or
    column twice. A lossless file decodes to exactly these frames, but few players show it.
    """
    frames = iter(frames)
    first = next(frames, None)
    if first is None:
        raise InputError("A video needs at least one frame.")
    rate = Fraction(fps).limit_denominator(10_000)
    # "file:" keeps FFmpeg from reading a name such as "a:b.mp4" as a protocol.
    with av.open(f"file:{path}", "w", "mp4", options={"movflags": "faststart"}) as container:
        height, width, _ = first.shape
        if lossless:
            stream = container.add_stream("libx264rgb", rate, {"qp": "0", "preset": "ultrafast"})
        else:
            stream = container.add_stream("libx264", rate, {"crf": "20", "preset": "veryfast"})
        assert isinstance(stream, VideoStream)
        _describe(stream, width, height, lossless)
        reformatter = VideoReformatter()
        for number, picture in enumerate(chain([first], frames)):
            if picture.shape != first.shape:
                raise InputError(f"Frame {number} has shape {picture.shape}, not {first.shape}.")
            frame = _as_rgb(picture) if lossless else _as_yuv(picture, reformatter)
            frame.pts = number
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def _describe(stream: VideoStream, width: int, height: int, lossless: bool) -> None:
    stream.thread_count = 1  # x264's output depends on the count
    if lossless:
        stream.width, stream.height, stream.pix_fmt = width, height, "rgb24"
        return
    stream.width, stream.height, stream.pix_fmt = width + width % 2, height + height % 2, "yuv420p"
    stream.colorspace, stream.color_range = Colorspace.ITU709, ColorRange.MPEG
    stream.color_primaries, stream.color_trc = ColorPrimaries.BT709, ColorTrc.BT709


def _as_rgb(picture: Picture) -> av.VideoFrame:
    return av.VideoFrame.from_ndarray(picture, "rgb24")


def _as_yuv(picture: Picture, reformatter: VideoReformatter) -> av.VideoFrame:
    height, width, _ = picture.shape
    even = np.pad(picture, [(0, height % 2), (0, width % 2), (0, 0)], "edge")
    return reformatter.reformat(
        _as_rgb(even),
        format="yuv420p",
        dst_colorspace=Colorspace.ITU709,
        dst_color_range=ColorRange.MPEG,
        threads=1,
    )
