"""Other people's videos, against the frame counts that FFmpeg's own tools give."""

import pytest

from shared_data import DATA, needs_data
from twostream.video.config import FrameConfig
from twostream.video.decode import frame_times, probe, read_frames

pytestmark = needs_data

FRAMES = {
    "RATRACE_wave_f_nm_np1_fr_goo_37.avi": 72,
    "TrumanShow_wave_f_nm_np1_fr_med_26.avi": 48,
    "SOX5yA1l24A.mp4": 332,
    "av1_video.mkv": 125,
    "testsrc2_vp8.webm": 30,
    "sine_stereo_mp2.mpg": 100,
    "discard_first_keyframe.mp4": 25,
    "nasa_13013_rotated.mp4": 17,
    "h265_10bits.mp4": 30,
    "bt601_full_range.mp4": 60,
    "test_non_zero_start.mp4": 12,
    "testsrc2_odd_height_and_width_vp9.mp4": 25,
    "gradient.gif": 1,
}


@pytest.mark.parametrize(("name", "count"), FRAMES.items())
def test_awkward_files(name, count):
    path, config = DATA / "awkward" / name, FrameConfig(short_side=64)
    info = probe(path, config)
    shapes = [frame.shape for frame in read_frames(path, config)]
    assert shapes == [(info.height, info.width, 3)] * count


def test_a_phone_video_is_upright():
    info = probe(DATA / "awkward/nasa_13013_rotated.mp4", FrameConfig(short_side=None))
    assert (info.width, info.height) == (270, 480)


def test_an_avi_with_jumbled_timestamps_keeps_its_frames_at_its_own_rate():
    path = DATA / "awkward/TrumanShow_wave_f_nm_np1_fr_med_26.avi"
    plain, resampled = (
        [frame.tobytes() for frame in read_frames(path, FrameConfig(short_side=16, fps=fps))]
        for fps in (None, 30)
    )
    assert resampled == plain


@pytest.mark.slow
def test_every_ucf101_clip():
    clips = (DATA / "ucf101-10/videos").glob("*/*.avi")
    assert sum(len(frame_times(clip, FrameConfig())) for clip in clips) == 45_711
