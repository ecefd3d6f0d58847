"""`fps` picks frames by their timestamps."""

import pytest

from twostream.video.config import FrameConfig
from twostream.video.decode import VideoError, frame_times, probe, read_frames
from video_files import encode, greys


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
