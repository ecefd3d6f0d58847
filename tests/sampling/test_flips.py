import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sampling.clips import SIDE, WHOLE, clip_of, seen, uniform
from twostream.sampling.config import AugmentConfig, FlowInput, FrameInput, ViewsConfig
from twostream.sampling.views import Crop, View, fixed_views, random_views

RGB, FLOW = FrameInput(size=SIDE), FlowInput(size=SIDE, length=1, subtract_mean=False)
TEN_CROPS = fixed_views(ViewsConfig(positions=1, crops=5, flip=True, scale=0.9))


@pytest.fixture(scope="module")
def square():
    """White, in the left half, and moving by (2, 1): mostly to the right."""
    frame, field = uniform(0, 0, 0).copy(), uniform(0, 0).copy()
    frame[8:16, 8:16], field[8:16, 8:16] = 255, (2, 1)
    return clip_of([frame, frame], [field])


def training_views():
    augment = AugmentConfig(flip=True, scale=(0.9, 1))
    return [random_views(np.random.default_rng(seed), augment, 1)[0] for seed in range(20)]


@pytest.mark.parametrize("views", [training_views(), TEN_CROPS], ids=["training", "ten crops"])
def test_a_flipped_square_moves_left_in_both_streams(square, views):
    assert {view.flip for view in views} == {False, True}
    frames, fields = seen(square, RGB, *views)[:, 0], seen(square, FLOW, *views)[:, 0]

    for view, frame, field in zip(views, frames, fields, strict=True):
        white = frame.min(0) > 0.9
        assert (np.nonzero(white)[1].mean() > SIDE / 2) == view.flip
        np.testing.assert_allclose(field[:, white].mean(1), (-2 if view.flip else 2, 1), atol=0.1)


@pytest.mark.parametrize("stacking", ["stack", "trajectory", "bidirectional"])
@pytest.mark.parametrize("subtract_mean", [False, True])
def test_no_motion_stays_exactly_zero(stacking, subtract_mean):
    still = [uniform(0, 0)] * 2
    snippet = FlowInput(size=24, length=2, stacking=stacking, subtract_mean=subtract_mean)

    assert not seen(clip_of(forward=still, backward=still), snippet, *TEN_CROPS).any()


@settings(derandomize=True, max_examples=25, deadline=None)
@given(
    seed=st.integers(0, 1000),
    crop=st.builds(Crop, *[st.floats(0.1, 1)] * 2, *[st.floats(0, 1)] * 2),
    size=st.integers(8, 41),
    stacking=st.sampled_from([None, "stack", "trajectory", "bidirectional"]),
)
def test_two_flips_are_the_identity_and_one_is_a_mirror(seed, crop, size, stacking):
    rng = np.random.default_rng(seed)
    clip = clip_of(rng.integers(256, size=(4, 24, 37, 3)), *rng.normal(1, 2, (2, 3, 24, 37, 2)))
    snippet = FrameInput(size=size, length=2)
    if stacking:
        snippet = FlowInput(size=size, length=2, stacking=stacking)
    plain, flipped = View(0.5, crop, False), View(0.5, crop, True)

    # Each view after the first is made by mirroring the one before it.
    first, once, twice = seen(clip, snippet, plain, flipped, plain)

    np.testing.assert_array_equal(twice, first)
    signs = np.reshape([-1, 1], (2, 1, 1)) if stacking else 1
    np.testing.assert_array_equal(once, first[..., ::-1] * signs)
    np.testing.assert_array_equal(once, seen(clip, snippet, flipped)[0])


def test_a_frame_is_not_changed_by_being_looked_at_in_a_mirror(square):
    before = seen(square, FLOW)

    seen(square, FLOW, View(0, WHOLE, True))

    np.testing.assert_array_equal(seen(square, FLOW), before)
