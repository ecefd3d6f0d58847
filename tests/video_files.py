"""Small video files for tests, written with PyAV alone."""

from fractions import Fraction

import av
import cv2
import numpy as np

QUICK_HEVC = {"preset": "ultrafast", "x265-params": "log-level=none:pools=none"}


def texture(height, width, seed=0):
    """A smooth random picture: RGB [H, W, 3]."""
    coarse = np.random.default_rng(seed).integers(30, 226, (6, 8, 3), np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_LINEAR)


def panning(count, height=48, width=64):
    """Frames that all differ: a texture that moves right, and down after each lap."""
    picture = texture(height, width)
    return [np.roll(picture, (n // width * 5, n), (0, 1)) for n in range(count)]


def greys(levels):
    return [np.full((32, 32, 3), level, np.uint8) for level in levels]


def encode(
    path,
    frames,
    codec="libx264",
    *,
    rate=25,
    milliseconds=None,
    pix_fmt="yuv420p",
    options=None,
    muxer=None,
    prepare=None,
):
    """`milliseconds` gives each frame's timestamp; `prepare` may change the stream first."""
    with av.open(f"file:{path}", "w", options=muxer or {}) as container:
        stream = container.add_stream(codec, rate, options or {})
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = pix_fmt
        stream.thread_count = 1
        time_base = Fraction(1, 1000) if milliseconds else 1 / Fraction(rate)
        stream.codec_context.time_base = time_base
        if prepare:
            prepare(stream)
        for number, picture in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame.pts = milliseconds[number] if milliseconds else number
            frame.time_base = time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def remux(source, path, change):
    """Copy a video's packets without decoding them, after `change` has had the list."""
    with av.open(source, metadata_errors="ignore") as old, av.open(path, "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for packet in change([packet for packet in old.demux(video=0) if packet.size]):
            packet.stream = stream
            new.mux(packet)
    return path


def difference(a, b):
    """The mean absolute difference, in levels."""
    return np.abs(np.asarray(a, float) - np.asarray(b, float)).mean()
