import io
import struct

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from shared_data import DATA, needs_data
from twostream import compute_flow
from twostream.errors import JobError
from twostream.extraction.fields import encode_fields
from twostream.flow.config import FlowConfig
from twostream.flow.estimator import open_estimator
from twostream.store import codec


def smooth_field(height, width, largest, seed=0):
    coarse = np.random.default_rng(seed).uniform(-largest, largest, (3, 3, 2))
    return cv2.resize(coarse.astype(np.float32), (width, height))


def stored(field):
    return codec.decode_fields([codec.encode_field(field)])[0]


def test_a_field_decodes_as_documented_without_us():
    field = smooth_field(37, 50, largest=6)
    blob = codec.encode_field(field)
    levels = np.asarray(Image.open(io.BytesIO(blob))).reshape(2, 37, 50)
    (pixels_per_level,) = struct.unpack_from("<f", blob, 24)
    by_hand = np.dstack((levels - 128.0) * pixels_per_level)
    assert np.abs(by_hand - field).mean() < 0.05
    np.testing.assert_allclose(codec.decode_fields([memoryview(blob)])[0], by_hand, atol=1e-5)


def test_a_field_written_as_documented_without_us():
    levels, file = np.repeat(np.array([138, 124], np.uint8), 64).reshape(16, 8), io.BytesIO()
    Image.fromarray(levels).save(file, "JPEG", quality=100, comment=struct.pack("<f", 0.25))
    assert (codec.decode_fields([file.getvalue()]) == (2.5, -1)).all()


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 70), st.integers(1, 70), st.floats(0, 1000), st.integers(0, 99))
def test_quantising_clips_nothing_and_keeps_zero(height, width, largest, seed):
    field = smooth_field(height, width, largest, seed)
    field[0, 0] = 0
    levels, scale = codec.quantise(field)
    assert (levels.shape, levels.dtype) == ((2, height, width), np.uint8)
    assert (levels[:, 0, 0] == 128).all()
    assert np.abs((np.dstack(levels) - 128.0) * scale - field).max() <= 0.501 * scale
    assert codec.decode_field(codec.encode_field(field)).pixels_per_level == scale
    assert stored(field).shape == field.shape


def mean_error(decoded, field):
    return np.linalg.norm(decoded - field, axis=-1).mean()


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.floats(0, 18), st.floats(0, 1), st.sampled_from([1, 2]), st.integers(0, 99))
def test_the_error_is_bounded_however_rough_the_field(largest, roughness, reduction, seed):
    field = smooth_field(250 // reduction, 270 // reduction, largest, seed)
    field += np.random.default_rng(seed).uniform(-roughness, roughness, field.shape)
    (decoded,) = codec.decode_fields([codec.encode_field(field, reduction)])
    assert mean_error(decoded, field) <= 0.08 * reduction


def test_motion_too_fast_for_the_bound_loses_little_more_than_8_bits_must():
    field = smooth_field(256, 256, 40)
    field += cv2.resize(np.random.default_rng(0).normal(0, 2, (32, 32, 2)), (256, 256))
    step = np.abs(field).max() / 127
    least = mean_error(np.rint(field / step) * step, field)
    assert 0.08 < least < mean_error(stored(field), field) < 1.2 * least


def test_enlarging_keeps_the_vectors_and_the_corners():
    y, x = np.mgrid[:40, :60] + 0.5
    blob = codec.encode_field(np.dstack([x, -y]).astype(np.float32) / 10)
    y, x = np.mgrid[:80, :121] + 0.5
    expected = np.dstack([x * 60 / 121, -y / 2]) / 10
    np.testing.assert_allclose(codec.decode_fields([blob], (80, 121))[0], expected, atol=0.08)


@pytest.mark.parametrize("speed", [0, 0.3, 7.7, 90])
def test_what_is_still_stays_exactly_still(speed):
    field = np.zeros((256, 341, 2), np.float32)
    field[100:140, 100:140] = speed
    assert not stored(field)[:90].any()
    assert np.median(stored(field)[100:140, 100:140]) == pytest.approx(speed, abs=0.05)


@pytest.mark.parametrize("motion", [(1, 0), (-2, 2)])
def test_a_small_frame_keeps_its_motion(motion):
    field = np.zeros((32, 32, 2), np.float32)
    field[11:19, 5:13] = motion
    assert np.abs(stored(field) - field).max() < 0.3


def test_frames_are_ordinary_rgb_jpegs():
    frame = np.full((9, 13, 3), (250, 120, 10), np.uint8)
    blob = codec.encode_frame(frame)
    np.testing.assert_allclose(np.asarray(Image.open(io.BytesIO(blob))), frame, atol=3)
    np.testing.assert_allclose(codec.decode_frame(memoryview(blob)), frame, atol=3)


def test_optimising_a_frame_changes_only_its_size():
    frame = np.random.default_rng(0).integers(0, 256, (40, 50, 3), np.uint8)
    small, quick = (codec.encode_frame(frame, optimise=choice) for choice in (True, False))
    assert len(small) < len(quick)
    np.testing.assert_array_equal(codec.decode_frame(small), codec.decode_frame(quick))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_field_that_is_not_finite_is_refused(value):
    field = smooth_field(8, 8, 1)
    field[3, 3, 1] = value
    with pytest.raises(JobError, match="not finite"):
        codec.encode_field(field)


def test_damage_is_not_read_as_motion():
    blob = codec.encode_field(smooth_field(64, 64, 5))
    for damaged in (b"", blob[:-40], blob[40:], codec.encode_frame(np.zeros((8, 8, 3), np.uint8))):
        with pytest.raises(JobError):
            codec.decode_field(damaged)


def test_fields_of_two_sizes_are_not_stacked():
    with pytest.raises(ValueError, match="one size"):
        codec.decode_fields([codec.encode_field(smooth_field(8, width, 1)) for width in (8, 9)])


@needs_data
def test_size_and_error_on_real_clips():
    av = pytest.importorskip("av")
    pairs = []
    for file in sorted((DATA / "ucf101-10" / "videos").glob("*/*.avi"))[3::8]:
        with av.open(file) as container:
            frames = [frame for frame, _ in zip(container.decode(video=0), range(22), strict=False)]
        pairs.append([cv2.resize(f.to_ndarray(format="rgb24"), (341, 256)) for f in frames[-2:]])
    fields = [compute_flow(pair)[0] for pair in pairs]
    blobs = [codec.encode_field(field) for field in fields]
    jpegs = [codec.encode_frame(first) for first, _ in pairs]
    psnrs = [cv2.PSNR(codec.decode_frame(j), p[0]) for j, p in zip(jpegs, pairs, strict=True)]

    assert np.mean([len(blob) for blob in blobs]) <= 4000
    assert np.linalg.norm(codec.decode_fields(blobs) - fields, axis=-1).mean() <= 0.08
    assert np.mean([len(jpeg) for jpeg in jpegs]) <= 12000
    assert np.mean(psnrs) >= 39

    fast = open_estimator(FlowConfig(method="tvl1-fast"))
    assert np.mean([len(encode_fields(np.stack(p), fast, "forward")[0]) for p in pairs]) <= 1500
