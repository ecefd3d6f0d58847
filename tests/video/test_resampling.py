"""A video's rate and times come from its timestamps, and `fps` picks frames by them."""

import struct

import av
import numpy as np
import pytest

from twostream.video.config import FrameConfig
from twostream.video.decode import VideoError, frame_times, probe, read_frames
from video_files import QUICK_HEVC, encode, greys


def numbered(path, count, codec="libx264", **settings):
    """A video whose frame n has the grey level 8n."""
    return encode(path, greys(range(0, 8 * count, 8)), codec, options={"qmax": "2"}, **settings)


def numbers(path, fps):
    return [
        round(frame.mean() / 8) for frame in read_frames(path, FrameConfig(short_side=8, fps=fps))
    ]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.ts"])
@pytest.mark.parametrize(
    ("rate", "fps", "expected"),
    [
        (60, 30, list(range(0, 30, 2))),
        (30, 30, list(range(30))),
        (30, 60, [n // 2 for n in range(60)]),
        (25, 10, [0, 2, 5, 7, 10, 12, 15, 17, 20, 22, 25, 27]),
        (60, None, list(range(30))),
    ],
)
def test_constant_rates(tmp_path, name, rate, fps, expected):
    path = numbered(tmp_path / name, 30, rate=rate)
    assert numbers(path, fps) == expected
    assert probe(path, FrameConfig(fps=fps)).fps == pytest.approx(fps or rate, rel=0.001)


@pytest.mark.parametrize("first", [0, 7_013])
def test_a_variable_rate_is_sampled_from_its_first_frame(tmp_path, first):
    times = [0, 50, 100, 150, 200, 500, 600, 620, 640, 700]
    path = numbered(tmp_path / "a.mkv", 10, milliseconds=[first + time for time in times])
    assert numbers(path, 10) == [0, 2, 4, 4, 4, 5, 6, 9]
    assert 1000 * frame_times(path, FrameConfig()) == pytest.approx(times)
    shown = [0, 100, 200, 200, 200, 500, 600, 700]
    assert 1000 * frame_times(path, FrameConfig(fps=10)) == pytest.approx(shown)


@pytest.mark.parametrize("stated", [1000, 25, 1])
def test_a_browser_recording_has_the_rate_of_its_timestamps(tmp_path, stated):
    jitter = np.random.default_rng(0).integers(-8, 9, 30)
    times = (100 + np.arange(30) * 1000 // 15 + jitter).tolist()
    live = {"rate": stated, "milliseconds": times, "muxer": {"live": "1"}}
    info = probe(encode(tmp_path / "a.webm", greys(range(30)), "libvpx", **live), FrameConfig())
    assert (info.fps, info.estimated_frames) == (pytest.approx(15, rel=0.02), 30)


def test_a_pause_does_not_lower_the_rate(tmp_path):
    times = [50 * n + 9000 * (n > 10) for n in range(30)]
    assert probe(numbered(tmp_path / "a.mp4", 30, milliseconds=times), FrameConfig()).fps == 20


@pytest.mark.parametrize("count", [2, 30])
def test_rounded_timestamps_do_not_blur_a_true_rate(tmp_path, count):
    assert probe(numbered(tmp_path / "a.mkv", count, rate=60), FrameConfig()).fps == 60


def as_dahua_recording(source, path, rate):
    with av.open(source) as container, path.open("wb") as file:
        packets = [packet for packet in container.demux(video=0) if packet.size]
        for number, packet in enumerate(packets):
            body = bytes([0x80, 0, 4, 4, 0x81, 0, 8, rate]) + bytes(packet)  # size, codec, rate
            kind, length = 0xFD if packet.is_keyframe else 0xFC, len(body) + 32
            date, milliseconds = 20 << 26 | 1 << 22 | 1 << 17, 1000 * number // rate
            file.write(
                struct.pack("<4sB3x3IHBx", b"DHAV", kind, number, length, date, milliseconds, 8)
            )
            file.write(body + b"dhav" + struct.pack("<I", length))
    return path


@pytest.mark.parametrize("name", ["a.h264", "a.h265", "a.mj2", "a.dav"])
def test_files_from_cameras_and_recorders(tmp_path, name):
    frames, path = greys(range(0, 80, 8)), tmp_path / name
    if name == "a.h264":
        encode(path, frames, rate=10)
    elif name == "a.h265":
        encode(path, frames, "libx265", rate=10, options=QUICK_HEVC)
    elif name == "a.mj2":
        encode(tmp_path / "a.mov", frames, "jpeg2000", rate=10).rename(path)
    else:
        as_dahua_recording(
            encode(tmp_path / "a.h264", frames, rate=10, options={"bf": "0"}), path, 10
        )
    assert probe(path, FrameConfig()).fps == 10
    assert frame_times(path, FrameConfig()) == pytest.approx(np.arange(10) / 10)
    assert numbers(path, 5) == [0, 2, 4, 6, 8]


def test_jitter_neither_drops_nor_repeats_frames(tmp_path):
    times = [40 * n + (0, 4, -4)[n % 3] for n in range(22)]
    assert numbers(numbered(tmp_path / "a.mkv", 22, milliseconds=times), 25) == list(range(22))


def test_a_clock_that_restarts_loses_no_frames(tmp_path):
    path = numbered(tmp_path / "a.ts", 10)
    path.write_bytes(path.read_bytes() * 2)
    assert numbers(path, 25) == list(range(10)) * 2


def test_a_huge_gap_is_refused_instead_of_filled(tmp_path):
    path = numbered(tmp_path / "a.mkv", 3, milliseconds=[0, 40, 86_400_000])
    assert len(frame_times(path, FrameConfig())) == 3
    with pytest.raises(VideoError, match="timestamps jump by 86,399 seconds"):
        len(frame_times(path, FrameConfig(fps=25)))
