"""What every method that needs no weights promises."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import get_args

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from twostream import InputError, compute_flow
from twostream.flow.config import FlowConfig, Method
from twostream.flow.estimator import open_estimator

METHODS = [method for method in get_args(Method) if method != "raft"]
every_method = pytest.mark.parametrize("method", METHODS)


@every_method
@pytest.mark.parametrize("motion", [(2, 0), (-1, 2)])
def test_x_is_right_and_y_is_down(method, motion, panning, distance):
    fields = compute_flow(panning(*motion, count=3), method)
    assert (fields.shape, fields.dtype) == ((2, 64, 80, 2), np.float32)
    assert distance(fields[:, 8:-8, 8:-8], motion) < 0.15


@every_method
def test_identical_frames_give_exactly_zero(method, panning):
    assert not compute_flow(panning(0, 0, count=3), method).any()


@every_method
@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    height=st.integers(1, 70) | st.sampled_from([8, 400]),
    width=st.integers(1, 70) | st.sampled_from([8, 400]),
    kinds=st.tuples(*[st.sampled_from([(0, 0), (255, 255), (127, 128), (0, 255)])] * 2),
)
def test_any_frames_give_finite_flow(method, height, width, kinds):
    rng = np.random.default_rng(0)
    frames = [rng.choice(np.array(kind, np.uint8), (height, width, 3)) for kind in kinds]
    fields = compute_flow(frames, method)
    assert fields.shape == (1, height, width, 2)
    assert np.isfinite(fields).all()


@every_method
def test_a_field_depends_only_on_its_two_frames(method, panning):
    noise = np.random.default_rng(0).integers(0, 256, (2, 37, 51), np.uint8)
    frames = np.concatenate([noise, panning(3, -5, 37, 51, 3), panning(-9, 0, 37, 51, 2, seed=1)])
    estimator = open_estimator(FlowConfig(method=method))
    together = estimator(frames)
    for field, pair in zip(together, pairwise(frames), strict=True):
        with ThreadPoolExecutor(1) as fresh_thread:  # and so a fresh workspace
            np.testing.assert_array_equal(fresh_thread.submit(estimator, pair).result()[0], field)


@every_method
def test_threads_can_share_an_estimator(method, panning):
    estimator = open_estimator(FlowConfig(method=method))
    clips = [panning(1, k % 3, 48 + k % 2, count=4, seed=k) for k in range(8)]
    with ThreadPoolExecutor(4) as pool:
        shared = list(pool.map(estimator, clips))
    for clip, fields in zip(clips, shared, strict=True):
        np.testing.assert_array_equal(estimator(clip), fields)


@every_method
def test_reversed_strided_and_read_only_arrays(method, panning):
    view = panning(2, 1, count=3)[::-1, ::2, ::2]
    view.flags.writeable = False
    np.testing.assert_array_equal(compute_flow(view, method), compute_flow(view.copy(), method))


def test_grey_is_bt601_luma(panning, distance):
    rgb = np.stack([panning(x, 1, seed=x) for x in (0, 1, 2)], axis=-1)
    luma = np.rint(rgb @ [0.299, 0.587, 0.114]).astype(np.uint8)
    assert distance(compute_flow(rgb), compute_flow(luma)) < 0.01


@pytest.mark.parametrize("method", ["tvl1", "tvl1-fast", "tvl1-fine", "block"])
@pytest.mark.parametrize("motion", [(1, 0), (0, -1), (-2, 0), (2, 2)])
def test_a_small_square_on_a_small_frame(method, motion, distance):
    rng = np.random.default_rng(0)
    scene = np.repeat(rng.uniform(0, 0.4, (1, 32, 32, 3)), 2, axis=0)
    for frame, (x, y) in zip(scene, [(12, 12), np.add(12, motion)], strict=True):
        frame[y : y + 8, x : x + 8] = 0.9
    frames = np.clip(255 * rng.normal(scene, 0.03), 0, 255).astype(np.uint8)
    (field,) = compute_flow(frames, method)
    assert distance(field[12:20, 12:20].mean(axis=(0, 1)), motion) < 0.35 * np.hypot(*motion)
    assert distance(field[:5], (0, 0)) < 0.15


@pytest.mark.parametrize(
    "frames",
    [
        np.zeros((2, 8, 8), np.float32),
        np.zeros((2, 8, 8), np.uint16),
        np.zeros((8, 8), np.uint8),
        np.zeros((8, 8, 3), np.uint8),
        np.zeros((2, 3, 8, 8), np.uint8),
        np.zeros((2, 8, 8, 4), np.uint8),
        np.zeros((1, 8, 8), np.uint8),
        np.zeros((2, 0, 8), np.uint8),
        [np.zeros((8, 8), np.uint8), np.zeros((8, 9), np.uint8)],
        "video.mp4",
    ],
)
def test_wrong_frames_are_told_what_is_expected(frames):
    with pytest.raises(InputError, match=r"must be uint8, either grey \[T,H,W\] or RGB"):
        compute_flow(frames)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "tv-l1"}, "method must be one of tvl1, .*not 'tv-l1'"),
        ({"device": "gpu"}, "device must be one of auto, cpu, cuda"),
        ({"method": "dis", "device": "cuda"}, "^dis runs only on the CPU"),
        ({"weights": "raft.pth"}, "^flow.weights is for the method raft"),
    ],
)
def test_wrong_settings(arguments, message, panning):
    with pytest.raises(InputError, match=message):
        compute_flow(panning(1, 0), **arguments)


def test_identity_follows_the_method_and_not_the_device():
    assert FlowConfig(device="cpu").identity() == FlowConfig(device="cuda").identity()
    assert FlowConfig(method="dis").identity() != FlowConfig(method="brox").identity()


def test_which_settings_use_a_gpu():
    configs = [FlowConfig(), FlowConfig(device="cpu"), FlowConfig(method="dis")]
    assert [config.uses_gpu for config in configs] == [True, False, False]
