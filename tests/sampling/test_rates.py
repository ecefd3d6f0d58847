"""One motion, however it was recorded, looks the same to a model trained at 30 fps."""

from functools import partial
from itertools import accumulate

import cv2
import numpy as np
import pytest

from made_stores import extract_here, flow_layer
from sampling.clips import WHOLE, seen
from twostream.flow.config import FlowConfig
from twostream.flow.estimator import open_estimator
from twostream.inference.computed_clip import computed_clip
from twostream.models.config import ModelConfig
from twostream.sampling.clip import stored_clip
from twostream.sampling.timing import Timing
from twostream.sampling.views import View
from twostream.video.config import FrameConfig
from twostream.video.decode import frame_times, pick_frames
from video_files import encode

SIDE = 96
NOISE = cv2.GaussianBlur(np.random.default_rng(0).random((SIDE, 2 * SIDE)), (0, 0), 3)
TEXTURE = cv2.normalize(NOISE, None, 0, 255, cv2.NORM_MINMAX)
MODEL = ModelConfig(
    rgb={"size": SIDE, "length": 3, "stride": 6},
    flow={"size": 32, "length": 4, "stride": 3, "subtract_mean": False},
)
VIEWS = [View(moment, WHOLE, False) for moment in (0, 0.5, 0.99)]
# When each frame is taken, in sixtieths of a second.
RECORDINGS = {
    "15": range(0, 49, 4),
    "30": range(0, 49, 2),
    "60": range(49),
    "variable": list(accumulate([0, *[1, 3, 2, 4, 2] * 4])),
}


def picture(tick):
    """The scene moves right by 60 pixels a second."""
    return np.uint8(np.dstack([TEXTURE[:, SIDE - tick : 2 * SIDE - tick]] * 3))


def record(folder, ticks, shown=None):
    folder.mkdir()
    frames, times = [picture(t) for t in shown or ticks], [round(t * 1000 / 60) for t in ticks]
    lossless = {"pix_fmt": "rgb24", "options": {"qp": "0", "preset": "ultrafast"}}
    return encode(folder / "a.mp4", frames, "libx264rgb", milliseconds=times, **lossless)


def ticks_of(frames):
    """Which moments frames [T,3,S,S] show."""
    errors = [[np.abs(f[0] * 255 - picture(t)[..., 0]).mean() for t in range(49)] for f in frames]
    return np.argmin(errors, axis=1)


def speeds(clip, snippet, *views):
    """[K,T,2]"""
    return np.median(seen(clip, snippet, *views), axis=(-2, -1))


@pytest.mark.parametrize(("method", "step"), [("farneback", 1), ("tvl1-fast", 1), ("tvl1-fast", 3)])
@pytest.mark.parametrize(
    ("recording", "resampled"),
    [*((name, None) for name in RECORDINGS), ("15", 30), ("60", 30), ("variable", 25)],
)
def test_the_same_time_and_motion_from_a_store_and_from_a_file(
    tmp_path, recording, resampled, method, step
):
    file = record(tmp_path / "videos", RECORDINGS[recording])
    store, _ = extract_here(file.parent, tmp_path / "store", method, step=step, fps=resampled)
    stored = stored_clip(store.named("a.mp4"), {"forward": flow_layer(method, step=step)}, 30)
    config = FrameConfig(short_side=None, fps=resampled)
    timing = Timing.of(frame_times(file, config), 30, step)
    estimator = open_estimator(FlowConfig(method=method, device="cpu"))
    computed = computed_clip(MODEL, VIEWS, timing, partial(pick_frames, file, config), estimator)

    for frames in seen(stored, MODEL.rgb.input, *VIEWS):
        ticks = ticks_of(frames)
        np.testing.assert_allclose(
            ticks - ticks[0], [0, 12, 24], atol=2 * (recording == "variable")
        )
    found = speeds(stored, MODEL.flow.input, *VIEWS)
    np.testing.assert_allclose(found, np.broadcast_to([2, 0], found.shape), atol=0.2)
    for snippet in MODEL.inputs.values():
        np.testing.assert_array_equal(
            seen(computed, snippet, *VIEWS), seen(stored, snippet, *VIEWS)
        )


@pytest.mark.parametrize("step", [1, 3])
def test_a_stride_over_repeated_pictures_has_motion_in_every_field(tmp_path, step):
    """Ten pictures a second, each stored three times."""
    ticks = RECORDINGS["30"]
    file = record(tmp_path / "videos", ticks, shown=[tick // 6 * 6 for tick in ticks])
    store, _ = extract_here(file.parent, tmp_path / "store", "farneback", step=step)
    clip = stored_clip(store.named("a.mp4"), {"forward": flow_layer("farneback", step=step)}, 30)

    every_start = [View(moment, WHOLE, False) for moment in np.linspace(0, 0.99, 30)]

    np.testing.assert_allclose(speeds(clip, MODEL.flow.input, *every_start)[..., 0], 2, atol=0.2)


@pytest.mark.parametrize(("start", "end", "speed"), [(0, 0.4, 2), (0.4, None, -2)])
def test_a_span_sees_only_its_own_motion(tmp_path, start, end, speed):
    ticks = RECORDINGS["30"]
    file = record(tmp_path / "videos", ticks, shown=[min(tick, 48 - tick) for tick in ticks])
    store, _ = extract_here(file.parent, tmp_path / "store", "farneback")
    clip = stored_clip(store.named("a.mp4"), {"forward": flow_layer("farneback")}, 30, start, end)

    np.testing.assert_allclose(speeds(clip, MODEL.flow.input, *VIEWS)[..., 0], speed, atol=0.2)
