import cv2
import numpy as np
import pytest
import torch
from pydantic import ValidationError

from sampling.clips import SIDE, WHOLE, clip_of, seen, uniform
from twostream.extraction.fields import encode_fields
from twostream.flow.config import FlowConfig
from twostream.flow.estimator import open_estimator
from twostream.sampling.clip import Clip
from twostream.sampling.config import FlowInput, FrameInput
from twostream.sampling.snippets import read_snippets
from twostream.sampling.timing import Timing
from twostream.sampling.views import Crop, View
from twostream.store import codec

CODEC_ERROR = 0.15  # pixels: 8 bits and JPEG


def flow_input(**settings):
    return FlowInput(**{"size": SIDE, "subtract_mean": False} | settings)


def numbered(frames):
    """Frame t is grey 10 t, and field t is the vector (t, -t / 2)."""
    return clip_of(
        [uniform(10 * t, 10 * t, 10 * t) for t in range(frames)],
        [uniform(t, -t / 2) for t in range(frames - 1)],
    )


def vectors(stack):
    """The mean vector of each field in [T,2,S,S]."""
    return stack.mean((-2, -1))


@pytest.mark.parametrize("length", [1, 5, 10])
def test_a_stack_holds_neighbouring_fields_in_order(length):
    (stack,) = seen(numbered(13), flow_input(length=length), View(0.999, WHOLE, False))

    expected = [(t, -t / 2) for t in range(12 - length, 12)]
    np.testing.assert_allclose(vectors(stack), expected, atol=CODEC_ERROR)


@pytest.mark.parametrize("size", [17, 48, 100])
def test_resizing_is_bilinear(size):
    frame = np.random.default_rng(size).integers(0, 256, (40, 56, 3), np.uint8)
    clip = Clip(Timing.of(2, None), 40, lambda *_: [codec.encode_frame(frame)])
    view = View(0, Crop(width=1.0, height=0.8, x=1, y=0), flip=False)
    crop = torch.from_numpy(clip.frames([0])[0][:32, 16:]).permute(2, 0, 1)[None].float()
    expected = torch.nn.functional.interpolate(crop, size, mode="bilinear")[0]
    levels = read_snippets(clip, {"rgb": FrameInput(size=size)}, [view])["rgb"].levels[0, 0, 0]
    assert (levels - expected).abs().max() <= 1  # rounding to bytes


def test_stacked_rgb_holds_frames_a_stride_apart():
    (stack,) = seen(numbered(13), FrameInput(size=SIDE, length=4, stride=3))

    np.testing.assert_allclose(stack.mean((1, 2, 3)) * 255, [0, 30, 60, 90], atol=1)


def test_frames_are_red_green_blue_from_0_to_1():
    ((frame,),) = seen(clip_of([uniform(255, 128, 0)] * 2), FrameInput(size=16))

    np.testing.assert_allclose(frame.mean((1, 2)), [1, 0.5, 0], atol=0.02)


@pytest.mark.parametrize(
    ("frames", "fields"),
    [
        (2, [0, 0, 0, 0, 0, 0, 0, 0, 0, 0]),
        (10, [0, 1, 2, 3, 4, 5, 6, 7, 8, 8]),
        (11, [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]),
    ],
)
@pytest.mark.parametrize("moment", [0, 0.999])
def test_a_short_video_repeats_its_last_field(frames, fields, moment):
    (stack,) = seen(numbered(frames), flow_input(length=10), View(moment, WHOLE, False))

    np.testing.assert_allclose(vectors(stack)[:, 0], fields, atol=CODEC_ERROR)


def test_four_frames_fill_i3ds_64_by_repeating_the_last():
    clip = numbered(4)

    (frames,), (fields,) = seen(clip, FrameInput(length=64)), seen(clip, flow_input(length=64))

    np.testing.assert_allclose(frames.mean((1, 2, 3)) * 255, [0, 10, 20] + [30] * 61, atol=1)
    np.testing.assert_allclose(vectors(fields)[:, 0], [0, 1] + [2] * 62, atol=CODEC_ERROR)


def test_mean_subtraction_takes_the_whole_fields_mean_and_not_the_crops():
    field = uniform(3, -1).copy()  # the camera
    field[:, :8, 0] += 4  # a quarter of the picture, so the mean is (4, -1)
    top_left = View(0, Crop(0.25, 0.25, 0, 0), False)

    (stack,) = seen(clip_of(forward=[field]), flow_input(length=1, subtract_mean=True), top_left)

    np.testing.assert_allclose(vectors(stack), [(3, 0)], atol=CODEC_ERROR)


def test_a_trajectory_samples_each_field_where_the_pixel_has_got_to():
    y, x = np.mgrid[:SIDE, :SIDE]
    fields = [uniform(6, 4), np.dstack([x / 4, -y / 8]), np.dstack([y / 4, x / 8])]

    (stack,) = seen(clip_of(forward=fields), flow_input(length=3, stacking="trajectory"))

    # From (10, 12) to (16, 16), and on to (20, 14). Plain stacking would give (2.5, -1.5) second.
    np.testing.assert_allclose(stack[:, :, 12, 10], [(6, 4), (4, -2), (3.5, 2.5)], atol=CODEC_ERROR)


def test_bidirectional_fields_lead_away_from_the_middle_frame():
    forward = [uniform(t + 1, 0) for t in range(4)]
    backward = [uniform(0, t + 1) for t in range(4)]  # row t leads from frame t + 1 to t
    snippet = flow_input(length=4, stacking="bidirectional")

    (stack,) = seen(clip_of(forward=forward, backward=backward), snippet)

    # 2 to 3, 3 to 4, 2 to 1, 1 to 0
    np.testing.assert_allclose(vectors(stack), [(3, 0), (4, 0), (0, 2), (0, 1)], atol=CODEC_ERROR)


def test_backward_flow_of_known_shifts():
    noise = np.random.default_rng(0).random((96, 96, 3), np.float32)
    texture = cv2.normalize(cv2.GaussianBlur(noise, (0, 0), 2), None, 0, 255, cv2.NORM_MINMAX)
    places = [(0, 0), (1, 0), (1, 2), (4, 2), (4, 1)]  # (x, y)
    frames = np.uint8([np.roll(texture, place, axis=(1, 0)) for place in places])
    estimator = open_estimator(FlowConfig(method="farneback"))
    blobs = {way: encode_fields(frames, estimator, way) for way in ("forward", "backward")}
    clip = Clip(Timing.of(5, None), 96, lambda source, rows: [blobs[source][row] for row in rows])
    middle = View(0, Crop(0.5, 0.5, 0.5, 0.5), False)

    (stack,) = seen(clip, flow_input(length=4, stacking="bidirectional"), middle)

    np.testing.assert_allclose(vectors(stack), [(3, 0), (0, -1), (0, -2), (-1, 0)], atol=0.2)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"stacking": "bidirectional", "length": 5}, "an even length, not 5"),
        ({"stacking": "trajectory", "stride": 2}, "stride must be 1"),
    ],
)
def test_impossible_stacks_are_refused(settings, reason):
    with pytest.raises(ValidationError, match=reason):
        FlowInput(**settings)
