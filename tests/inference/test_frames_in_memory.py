import numpy as np
import pytest

import twostream
from models.small import save, small_model
from twostream.inference.video_input import open_video
from twostream.video.config import FrameConfig
from twostream.video.encode import write_video
from video_files import panning

FRAMES = np.stack(panning(20))


@pytest.mark.parametrize("seed", range(12))
def test_they_are_read_as_a_lossless_file_of_them_is(tmp_path, seed):
    random = np.random.default_rng(seed)
    frames = random.integers(0, 256, (20, *random.integers(17, 70, 2), 3), np.uint8)[..., ::-1]
    fps = (12.5, 25, 30000 / 1001, 60)[seed % 4]
    config = FrameConfig(short_side=(None, 16, 80)[seed % 3], fps=(None, 10, 50)[seed // 4])
    write_video(tmp_path / "a.mp4", frames, fps, lossless=True)

    with open_video(frames, config, fps) as ours, open_video(tmp_path / "a.mp4", config) as file:
        np.testing.assert_allclose(ours.times, file.times, atol=1e-9)
        every = range(len(file.times))
        np.testing.assert_array_equal(list(ours.read(every)), list(file.read(every)))


def test_predict_gives_the_files_answer(tmp_path):
    model = twostream.load_model(str(save(small_model(fusion="mean"), tmp_path, fps=25)))
    write_video(tmp_path / "a.mp4", FRAMES, 30, lossless=True)

    assert model.predict(FRAMES, fps=30) == model.predict(tmp_path / "a.mp4") | {"video": ""}
    assert model.predict(list(FRAMES), fps=30)["top"] == model.predict(FRAMES, fps=30)["top"]


@pytest.mark.parametrize(
    ("video", "fps", "problem"),
    [
        (FRAMES / 255, 30, r"uint8 RGB \[T,H,W,3\], not float64 \[20, 48, 64, 3\]"),
        (FRAMES.transpose(0, 3, 1, 2), 30, r"not uint8 \[20, 3, 48, 64\]"),
        (FRAMES[0], 30, r"not uint8 \[48, 64, 3\]"),
        (FRAMES[:0], 30, r"not uint8 \[0, "),
        (FRAMES[:1], 30, "at least 2"),
        ([FRAMES[0], FRAMES[0, 1:]], 30, "differ in size"),
        (None, 30, "not NoneType"),
        (FRAMES, None, "need their rate"),
        *((FRAMES, fps, "fps must be a number") for fps in (0, -1, float("nan"), "30")),
        ("a.mp4", 30, "a rate of its own"),
    ],
)
def test_what_is_no_video_is_named(video, fps, problem):
    with pytest.raises(twostream.InputError, match=problem), open_video(video, FrameConfig(), fps):
        pass
