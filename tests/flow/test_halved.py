"""`tvl1-fast` on frames that are large enough to be solved and stored at half size."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from twostream import compute_flow
from twostream.extraction.fields import encode_fields
from twostream.flow.config import FlowConfig
from twostream.flow.estimator import open_estimator
from twostream.store import codec


def store(frames, direction="forward"):
    return encode_fields(frames, open_estimator(FlowConfig(method="tvl1-fast")), direction)


@pytest.mark.parametrize(
    ("size", "stored"), [((128, 171), (64, 85)), ((201, 130), (100, 65)), ((127, 300), (127, 300))]
)
@pytest.mark.parametrize(("direction", "motion"), [("forward", (5, -3)), ("backward", (-5, 3))])
def test_stored_vectors_are_in_the_frames_pixels(
    size, stored, direction, motion, panning, distance
):
    blobs = store(panning(5, -3, *size, count=3), direction)
    assert codec.decode_field(blobs[0]).levels.shape == (2, *stored)
    fields = codec.decode_fields(blobs, size)
    assert fields.shape == (2, *size, 2)
    assert distance(fields, motion) < 0.2


def test_motion_stays_where_it_is_in_the_frame(panning):
    frames = panning(0, 0, 161, 215)
    frames[0, 90:140, 140:190] = frames[1, 90:140, 144:194] = panning(0, 0, 50, 50, seed=1)[0]
    for (field,) in (
        compute_flow(frames, "tvl1-fast"),
        codec.decode_fields(store(frames), (161, 215)),
    ):
        moving = np.argwhere(field[..., 0] > 2)
        np.testing.assert_allclose(moving.mean(axis=0), (114.5, 164.5), atol=3)
        assert len(moving) == pytest.approx(50 * 50, rel=0.15)


def test_identical_frames_give_exactly_zero(panning):
    frames = panning(0, 0, 131, 150)
    assert not compute_flow(frames, "tvl1-fast").any()
    assert not codec.decode_fields(store(frames), (131, 150)).any()


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(128, 170), st.integers(128, 170))
def test_any_field_is_finite_and_depends_only_on_its_two_frames(height, width):
    frames = np.random.default_rng(0).integers(0, 256, (4, height, width, 3), np.uint8)
    frames[2] = 255
    together = compute_flow(frames[::-1], "tvl1-fast")
    assert together.shape == (3, height, width, 2)
    assert np.isfinite(together).all()
    for field, pair in zip(together, pairwise(frames[::-1]), strict=True):
        np.testing.assert_array_equal(compute_flow(pair, "tvl1-fast")[0], field)
