"""Layers that step over frames."""

import itertools

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from made_stores import extract_here, flow_layer
from twostream.extraction import rows
from twostream.flow.estimator import Estimator
from twostream.storage.local import LocalLocation
from twostream.store import codec
from twostream.video.encode import write_video
from video_files import panning


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.integers(2, 40), st.lists(st.integers(1, 12), min_size=1, max_size=2, unique=True))
@example(9, [3])
@example(10, [3, 12])
def test_each_field_joins_the_right_frames_across_segment_edges(count, steps):
    layers = [flow_layer(step=step) for step in steps]
    stored = {layer: [] for layer in layers}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rows, "SEGMENT_FRAMES", 8)
        patch.setattr(rows, "encode_fields", lambda ts, *_: list(itertools.pairwise(ts)))
        for start in range(0, count + 8, 8):  # A header may promise a segment too many.
            frames = np.arange(count)[start : start + rows.frames_needed(layers)]
            for layer, made in rows.encode_rows(frames, start, layers, Estimator(None, 2)).items():
                stored[layer] += made
    for step, made in zip(steps, stored.values(), strict=True):
        assert made == [
            b"" if t % step else (t, min(t + step, count - 1)) for t in range(count - 1)
        ]


def test_a_stepped_layer_holds_whole_motion_and_is_read_in_pixels_a_frame(tmp_path, monkeypatch):
    write_video(tmp_path / "a.mp4", panning(12), 25, lossless=True)
    store, _ = extract_here(tmp_path, tmp_path / "store", "tvl1", ("forward", "backward"), step=3)
    for direction, x in (("forward", 1), ("backward", -1)):
        flow = store.flow("a.mp4", range(11), direction=direction)
        np.testing.assert_allclose(np.median(flow, axis=(1, 2)), [[x, 0]] * 11, atol=0.1)

    reads, real = [], LocalLocation.read_range
    monkeypatch.setattr(LocalLocation, "read_range", lambda *call: reads.append(1) or real(*call))
    fields = codec.decode_fields(store.named("a.mp4").blobs(flow_layer(step=3), [0, 3, 6, 9]))
    np.testing.assert_allclose(np.median(fields[..., 0], axis=(1, 2)), [3, 3, 3, 2], atol=0.3)
    assert len(reads) == 1

    store, _ = extract_here(tmp_path, tmp_path / "store")
    assert store.flow_layer("tvl1") == flow_layer()
    assert store.flow_layer(flow_layer(step=3).name).step == 3


def test_a_stepped_layer_of_a_long_video_is_read_across_its_segments(tmp_path):
    picture = np.random.default_rng(0).integers(0, 255, (8, 8, 3), np.uint8)
    frames = [picture] * 1025 + [np.roll(picture, 1, 1)] * 4
    write_video(tmp_path / "a.mp4", frames, 25, lossless=True)
    store, _ = extract_here(tmp_path, tmp_path / "store", "block", step=3)
    moves = store.flow("a.mp4", range(1020, 1028))[:, 4, 4, 0]
    np.testing.assert_allclose(moves, [0, 0, 0, 1 / 3, 1 / 3, 1 / 3, 0, 0], atol=0.05)
    np.testing.assert_allclose(store.named("a.mp4").times, np.arange(1029) / 25)


def test_fields_stored_at_half_size_are_read_at_full_size(tmp_path):
    write_video(tmp_path / "a.mp4", panning(3, 240, 320), 25, lossless=True)
    store, _ = extract_here(tmp_path, tmp_path / "store", "tvl1-fast", step=2)
    flow = store.flow("a.mp4", [0, 1])
    assert flow.shape == (2, 240, 320, 2)
    np.testing.assert_allclose(np.median(flow, axis=(1, 2)), [[1, 0]] * 2, atol=0.15)
