"""Which rows a snippet takes, at any rate and in any span."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from twostream.errors import InputError
from twostream.sampling.config import FlowInput, FrameInput
from twostream.sampling.timing import Timing, usual_rate

seeded = settings(derandomize=True, deadline=None, max_examples=300)


def rows(timing, snippet, moment=0):
    return [motion.rows for motion in timing.motions(snippet, moment)]


@pytest.mark.parametrize(
    ("rate", "frames", "fields", "duration"),
    [
        (30, [0, 2, 4], [[0, 1], [2, 3], [4, 5]], 2),
        (60, [0, 4, 8], [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10, 11]], 2),
        (15, [0, 1, 2], [[0], [1], [2]], 2),
        (7.5, [0, 0, 1], [[0], [0], [1]], 4),
    ],
)
def test_a_stride_is_a_stretch_of_time(rate, frames, fields, duration):
    timing, stack = Timing.of(np.arange(40) / rate, 30), FlowInput(length=3, stride=2)

    assert timing.frames(FrameInput(length=3, stride=2), 0) == frames
    assert rows(timing, stack) == fields
    assert [each.duration for each in timing.motions(stack, 0)] == pytest.approx([duration] * 3)


def test_a_spread_snippet_takes_the_middles_of_equal_stretches_of_its_span():
    timing = Timing.of(np.arange(200) / 10, 10, start=5, end=13.1)  # frames 50 to 130

    assert timing.frames(FrameInput(length=4, spread=True), 0.5) == [60, 80, 100, 120]
    assert rows(timing, FlowInput(length=2, spread=True, gap=4), 0.5) == [
        [69, 70, 71, 72],
        [107, 108, 109, 110],
    ]


def test_a_span_shorter_than_a_field_gets_the_field_around_it():
    timing = Timing.of(np.arange(30) / 10, 10, step=3, start=0.7, end=0.75)

    assert timing.frames(FrameInput(length=2), 0.9) == [7, 7]
    assert rows(timing, FlowInput(length=2, stride=3), 0.9) == [[6], [6]]


def test_frames_without_times_have_no_spans():
    with pytest.raises(InputError, match="cannot name spans"):
        Timing.of(30, 25, start=1)


def test_the_usual_rate_is_the_commonest():
    assert usual_rate([29.97, 30, 25, 0, 0, 0]) == 30
    assert usual_rate([0]) is None


@seeded
@given(
    gaps=st.lists(st.sampled_from([0, 0.01, 1 / 30, 0.04, 0.5]), min_size=1, max_size=60),
    fps=st.sampled_from([None, 5, 30]),
    step=st.integers(1, 4),
    start=st.floats(0, 3),
    seconds=st.none() | st.floats(0.001, 3),
    moment=st.floats(0, 1),
    half=st.integers(1, 6),
    stride=st.integers(1, 9),
    spread=st.booleans(),
    stacking=st.sampled_from(["stack", "bidirectional"]),
)
def test_rows_exist_in_the_layer_and_lie_within_the_span(
    gaps, fps, step, start, seconds, moment, half, stride, spread, stacking
):
    times, end = np.cumsum([0, *gaps]), seconds and start + seconds
    timing = Timing.of(times, fps, step, start, end)
    shape = {"length": 2 * half, "stride": stride, "spread": spread}

    frames = timing.frames(FrameInput(**shape), moment)
    motions = timing.motions(FlowInput(**shape, stacking=stacking), moment)

    assert len(frames) == len(motions) == 2 * half
    assert all(motion.rows and motion.duration > 0 for motion in motions)
    fields = {row for motion in motions for row in motion.rows}
    assert fields <= set(range(0, len(gaps), step))
    assert set(frames) <= set(range(len(times)))
    inside = {n for n, time in enumerate(times + 1e-3) if start <= time < (end or np.inf)}
    if len(inside) >= 2 * step:
        assert {*frames, *fields, *(min(row + step, len(gaps)) for row in fields)} <= inside


@seeded
@given(
    count=st.integers(2, 200),
    moment=st.floats(0, 1),
    length=st.integers(1, 20),
    stride=st.integers(1, 9),
)
def test_a_model_with_no_rate_counts_frames_as_format_1_did(count, moment, length, stride):
    def counted(available):
        starts = max(available - (length - 1) * stride, 1)
        start = min(int(moment * starts), starts - 1)
        return [min(start + place * stride, available - 1) for place in range(length)]

    timing = Timing.of(np.sqrt(np.arange(count)), None)
    motions = timing.motions(FlowInput(length=length, stride=stride, gap=1), moment)

    assert timing.frames(FrameInput(length=length, stride=stride), moment) == counted(count)
    assert motions == [("forward", [row], 1) for row in counted(count - 1)]
