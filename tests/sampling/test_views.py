from collections import Counter

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from twostream.sampling.config import AugmentConfig, FlowInput, FrameInput, ViewsConfig
from twostream.sampling.timing import Timing
from twostream.sampling.views import fixed_views, random_views

STACK = FlowInput(length=10)
seeded = settings(derandomize=True, deadline=None)


def corner(view, height=256, width=340):
    rows, columns = view.crop.slices(height, width)
    return rows.start, columns.start, rows.stop - rows.start, columns.stop - columns.start


def start(view, frames):
    return Timing.of(frames, None).motions(STACK, view.moment)[0].rows[0]


def test_the_25_by_10_protocol():
    protocol = ViewsConfig(positions=25, crops=5, flip=True)

    views = fixed_views(protocol)

    assert str(protocol) == "25 x 10"
    assert Counter((start(view, 135), corner(view), view.flip) for view in views) == Counter(
        (first, (top, left, 224, 224), flip)
        for first in range(2, 125, 5)  # the middle of every five of the 125 legal starts
        for top, left in [(0, 0), (0, 116), (32, 0), (32, 116), (16, 58)]
        for flip in (False, True)
    )


def test_three_crops_cover_the_long_side():
    views = fixed_views(ViewsConfig(positions=1, crops=3, scale=1))

    assert [corner(view)[:2] for view in views] == [(0, 0), (0, 42), (0, 84)]
    assert [corner(view, 340, 256)[:2] for view in views] == [(0, 0), (42, 0), (84, 0)]


def test_without_a_scale_a_view_is_the_whole_frame():
    (view,) = fixed_views(ViewsConfig(positions=1, scale=None))

    assert (corner(view), corner(view, 340, 256)) == ((0, 0, 256, 340), (0, 0, 340, 256))


def test_the_snippets_of_a_volume_span_the_video_in_order_with_one_flip():
    views = fixed_views(ViewsConfig(positions=2, flip=True), group=3)

    volumes = [views[at : at + 3] for at in range(0, 12, 3)]
    assert [[start(view, 71) for view in volume] for volume in volumes] == [
        *[[5, 25, 45]] * 2,
        *[[15, 35, 55]] * 2,
    ]
    assert [{view.flip for view in volume} for volume in volumes] == [{False}, {True}] * 2


def test_training_reaches_every_legal_start_about_equally():
    rng = np.random.default_rng(0)

    starts = Counter(start(random_views(rng, AugmentConfig(), 1)[0], 14) for _ in range(2000))

    assert sorted(starts) == [0, 1, 2, 3]  # 13 fields hold a stack of 10 in four ways
    assert all(420 < count < 580 for count in starts.values())


def test_corner_crops_lie_only_at_the_corners_and_the_centre():
    rng, augment = np.random.default_rng(0), AugmentConfig(corners=True, scale=(0.5, 0.5))

    corners = {corner(random_views(rng, augment, 1)[0])[:2] for _ in range(100)}

    assert corners == {(0, 0), (0, 212), (128, 0), (128, 212), (64, 106)}


@seeded
@given(seed=st.integers(0, 2**31), segments=st.integers(1, 8), flip=st.booleans())
def test_a_sample_has_a_snippet_in_each_segment_under_one_crop_and_flip(seed, segments, flip):
    views = random_views(np.random.default_rng(seed), AugmentConfig(flip=flip), segments)

    assert [int(view.moment * segments) for view in views] == list(range(segments))
    assert len({(view.crop, view.flip) for view in views}) == 1
    assert flip or not views[0].flip


@seeded
@given(
    seed=st.integers(0, 2**31),
    scale=st.tuples(st.floats(0.001, 1), st.floats(0.001, 1)),
    height=st.integers(1, 500),
    width=st.integers(1, 500),
)
def test_crops_are_always_inside_the_frame(seed, scale, height, width):
    (view,) = random_views(np.random.default_rng(seed), AugmentConfig(scale=scale), 1)

    rows, columns = view.crop.slices(height, width)

    assert 0 <= rows.start < rows.stop <= height
    assert 0 <= columns.start < columns.stop <= width


@seeded
@given(frames=st.integers(2, 400), moment=st.floats(0, 1))
def test_the_rgb_frame_lies_within_the_flow_stack(frames, moment):
    (frame,) = Timing.of(frames, None).frames(FrameInput(), moment)
    fields = [motion.rows[0] for motion in Timing.of(frames, None).motions(STACK, moment)]

    assert fields[0] <= frame <= fields[-1] + 1
