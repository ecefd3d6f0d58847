"""Time `read_frames` against the ffmpeg command, on small clips and on videos like a phone's.

    python -m benchmarks.decoding VIDEOS

VIDEOS holds class folders of real clips. The ffmpeg command must be on the PATH.
"""

import argparse
import resource
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, Colorspace, ColorTrc

from benchmarks.page import machine, table
from twostream.video.config import FrameConfig
from twostream.video.decode import probe, read_frames

_FPS, _SECONDS = 30, 3
_SHORT_SIDE = 256
_SMALL_CLIPS = 32
_TILE_SIDE = 240
_BT2020_MATRIX = 9
_ENCODER_OPTIONS = {  # CABAC, B-frames and the loop filters stay on, as they cost the decoder most.
    "libx264": {"preset": "superfast"},
    "libx265": {"preset": "ultrafast", "x265-params": "log-level=none:sao=1"},
}


class PhoneFormat(NamedTuple):
    encoder: str
    width: int
    height: int
    megabits: int  # a second
    hdr: bool = False  # 10-bit HLG
    rotation: int = 0


PHONE_FORMATS = {
    "1080p H.264": PhoneFormat("libx264", 1920, 1080, 16),
    "4K HEVC, rotated": PhoneFormat("libx265", 3840, 2160, 25, rotation=-90),
    "4K HEVC, 10-bit HLG, rotated": PhoneFormat("libx265", 3840, 2160, 25, hdr=True, rotation=-90),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("videos", type=Path)
    parser.add_argument("--samples", type=Path, help="a folder in which to keep the phone videos")
    arguments = parser.parse_args()
    clips = sorted(arguments.videos.glob("*/*"))
    small = clips[:: max(len(clips) // _SMALL_CLIPS, 1)]
    with tempfile.TemporaryDirectory() as scratch:
        phone = make_phone_videos(clips, arguments.samples or Path(scratch))
        rows = [_row(f"{len(small)} small clips", small)]
        rows += [_row(name, [path]) for name, path in phone.items()]
    print(
        table(["CPU ms a frame", "`read_frames`", "ffmpeg", "Ratio"], rows),
        machine("av"),
        sep="\n\n",
    )


def make_phone_videos(clips: Sequence[Path], folder: Path) -> dict[str, Path]:
    """A video in each of `PHONE_FORMATS`, tiled from real clips so that its detail is real."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = {name: folder / f"{name}.mp4" for name in PHONE_FORMATS}
    for name, path in paths.items():
        if not path.exists():
            _record(clips, PHONE_FORMATS[name], path)
    return paths


def ffmpeg_seconds(video: Path) -> float:
    """The CPU time that the ffmpeg command takes to decode and scale on one thread.

    It neither turns the frames upright nor makes them RGB, and its start-up is not counted.
    """
    scale = f"scale={_SHORT_SIDE}:{_SHORT_SIDE}:force_original_aspect_ratio=increase:flags=bilinear"
    reading = "-threads", "1", "-noautorotate", "-i", f"file:{video}"
    scaling = "-an", "-filter_threads", "1", "-vf", scale, "-threads", "1", "-f", "null", "-"
    return _run_ffmpeg(*reading, *scaling) - _run_ffmpeg("-version")


def reading_seconds(video: Path) -> tuple[int, float]:
    """The number of frames, and the CPU time to probe and read them as extraction does."""
    config, began = FrameConfig(short_side=_SHORT_SIDE), time.process_time()
    probe(video, config)
    frames = sum(1 for _ in read_frames(video, config))
    return frames, time.process_time() - began


def _row(name: str, videos: Sequence[Path]) -> list[str]:
    frames, ours = np.sum([reading_seconds(video) for video in videos], axis=0)
    peer = sum(map(ffmpeg_seconds, videos))
    return [name, *(f"{1000 * each / frames:.2f}" for each in (ours, peer)), f"{ours / peer:.2f}"]


def _run_ffmpeg(*arguments: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = "ffmpeg", "-nostdin", "-v", "error", *arguments
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _record(clips: Sequence[Path], kind: PhoneFormat, path: Path) -> None:
    """Encoding is slow, so one second is encoded and its packets are repeated."""
    with av.open(f"file:{path}", "w") as container:
        options = _ENCODER_OPTIONS[kind.encoder] | {"g": str(_FPS), "sc_threshold": "0"}
        stream = container.add_stream(kind.encoder, _FPS, options)
        assert isinstance(stream, av.VideoStream)
        stream.width, stream.height = kind.width, kind.height
        stream.bit_rate = kind.megabits * 10**6
        stream.set_display_rotation(kind.rotation)
        stream.pix_fmt = "yuv420p10le" if kind.hdr else "yuv420p"
        stream.colorspace, stream.color_primaries, stream.color_trc = (
            (_BT2020_MATRIX, ColorPrimaries.BT2020, ColorTrc.ARIB_STD_B67)
            if kind.hdr
            else (Colorspace.ITU709, ColorPrimaries.BT709, ColorTrc.BT709)
        )
        packets = []
        for picture in _mosaics(clips, kind.width, kind.height):
            packets += stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24"))
        packets += stream.encode()
        for shift in range(0, _SECONDS * _FPS, _FPS):
            for packet in packets:
                assert packet.pts is not None and packet.dts is not None
                copy = av.Packet(bytes(packet))
                copy.pts, copy.dts = packet.pts + shift, packet.dts + shift
                copy.stream, copy.time_base = stream, Fraction(1, _FPS)
                copy.is_keyframe, copy.duration = packet.is_keyframe, 1
                container.mux(copy)


def _mosaics(clips: Sequence[Path], width: int, height: int) -> Iterator[np.ndarray]:
    """A second of RGB frames [H, W, 3], in which each square tile plays a clip."""
    rows, columns = -(-height // _TILE_SIDE), -(-width // _TILE_SIDE)
    mosaics = np.empty((_FPS, rows * _TILE_SIDE, columns * _TILE_SIDE, 3), np.uint8)
    chosen = cycle(clips[:: max(len(clips) // (rows * columns), 1)])
    for (row, column), clip in zip(np.ndindex(rows, columns), chosen, strict=False):
        frames = islice(cycle(read_frames(clip, FrameConfig(short_side=_TILE_SIDE))), _FPS)
        tile = mosaics[:, row * _TILE_SIDE :, column * _TILE_SIDE :][:, :_TILE_SIDE, :_TILE_SIDE]
        tile[:] = [frame[:_TILE_SIDE, :_TILE_SIDE] for frame in frames]
    return (mosaic[:height, :width] for mosaic in mosaics)


if __name__ == "__main__":
    main()
