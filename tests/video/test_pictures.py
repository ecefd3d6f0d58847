"""Size, orientation and colour of decoded frames."""

from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from twostream.video.config import FrameConfig
from twostream.video.decode import frame_times, pick_frames, probe, read_frames
from video_files import difference, encode, greys, panning, texture

AS_IS = FrameConfig(short_side=None)
EXACT = {"codec": "libx264rgb", "pix_fmt": "rgb24", "options": {"qp": "0"}}


def first(path, config=AS_IS):
    return next(read_frames(path, config))


@pytest.mark.parametrize(
    ("stored", "short_side", "expected"),
    [
        ((240, 320), 256, (256, 341)),
        ((320, 240), 256, (341, 256)),
        ((480, 640), 120, (120, 160)),
        ((33, 47), None, (33, 47)),
        ((2160, 3840), 256, (256, 455)),
    ],
)
def test_the_short_side_is_resized_in_proportion(tmp_path, stored, short_side, expected):
    path = encode(tmp_path / "a.avi", [texture(*stored)], "mjpeg", pix_fmt="yuvj420p")
    config = FrameConfig(short_side=short_side)
    frame, info = first(path, config), probe(path, config)
    assert frame.shape == (*expected, 3) == (info.height, info.width, 3)
    assert frame.dtype == np.uint8 and frame.flags.c_contiguous
    assert difference(frame, texture(*expected)) < 4  # JPEG and subsampled chroma


def test_shrinking_is_antialiased(tmp_path):
    stripes = np.zeros((240, 240, 3), np.uint8)
    stripes[:, ::2] = 255
    frame = first(encode(tmp_path / "a.mp4", [stripes], **EXACT), FrameConfig(short_side=34))
    assert np.abs(frame[:, 2:-2] - 127.5).max() < 8


def test_the_same_motion_at_two_sizes_gives_nearly_the_same_frames(tmp_path):
    large = [np.roll(texture(480, 640), 8 * n, 1) for n in range(3)]
    small = [cv2.resize(frame, (320, 240), interpolation=cv2.INTER_AREA) for frame in large]
    decoded = [
        list(read_frames(encode(tmp_path / "a.mp4", frames, options={"qp": "10"}), FrameConfig()))
        for frames in (large, small)
    ]
    assert difference(*decoded) < 1.5 < difference(decoded[0][0], decoded[0][1])


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("quarter_turns", range(4))
def test_rotation_and_mirror_tags_are_applied(tmp_path, quarter_turns, mirrored):
    stored = texture(32, 48)
    path = encode(
        tmp_path / "a.mp4",
        [stored],
        prepare=lambda stream: stream.set_display_rotation(90 * quarter_turns, hflip=mirrored),
        **EXACT,
    )
    shown = np.rot90(stored, quarter_turns)
    np.testing.assert_array_equal(first(path), shown[:, ::-1] if mirrored else shown)


@pytest.mark.parametrize("quarter_turns", [0, 1])
def test_pixels_are_made_square_before_rotating(tmp_path, quarter_turns):
    def squeeze(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)
        stream.set_display_rotation(90 * quarter_turns)

    path = encode(tmp_path / "a.mp4", [texture(64, 48)], prepare=squeeze, **EXACT)
    frame = first(path, FrameConfig(short_side=32))
    assert difference(frame, np.rot90(texture(32, 48), quarter_turns)) < 3


@pytest.mark.parametrize("short_side", [None, 48])
@pytest.mark.parametrize(
    ("matrix", "full_range", "yuv"),
    [  # RGB (200, 60, 30) by each standard's equations
        (6, False, (101, 94, 192)),
        (6, True, (98, 89, 200)),
        (1, False, (91, 101, 191)),
        (1, True, (88, 97, 199)),
        (3, False, (101, 94, 192)),  # "reserved" is read as BT.601
    ],
)
def test_colour_follows_the_matrix_and_range(tmp_path, matrix, full_range, yuv, short_side):
    with av.open(tmp_path / "a.mp4", "w") as container:
        stream = container.add_stream("libx264", 25, {"qp": "0"}, width=32, height=32)
        stream.colorspace, stream.color_range = matrix, 2 if full_range else 1
        planes = np.repeat(np.uint8(yuv), [1024, 256, 256]).reshape(48, 32)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        container.mux(stream.encode())
    frame = first(tmp_path / "a.mp4", FrameConfig(short_side=short_side))
    assert np.abs(frame - np.array([200, 60, 30])).max() <= 1


@pytest.mark.parametrize(
    ("name", "codec", "pix_fmt"),
    [
        ("a.mkv", "ffv1", "gray"),
        ("a.mkv", "ffv1", "yuv444p10le"),
        ("a.mov", "png", "rgba"),
        ("a.avi", "rawvideo", "bgr24"),
    ],
)
def test_other_pixel_formats(tmp_path, name, codec, pix_fmt):
    grey = texture(33, 47)[..., :1].repeat(3, 2)
    assert difference(first(encode(tmp_path / name, [grey], codec, pix_fmt=pix_fmt)), grey) < 1


def test_a_size_change_part_way_keeps_the_first_size(tmp_path):
    parts = [
        encode(tmp_path / "a.ts", [texture(*s)] * 5).read_bytes() for s in ((48, 64), (96, 128))
    ]
    (tmp_path / "joined.ts").write_bytes(b"".join(parts))
    frames = list(read_frames(tmp_path / "joined.ts", AS_IS))
    assert [frame.shape for frame in frames] == [(48, 64, 3)] * 10
    assert difference(frames[-1], texture(48, 64)) < 5


def test_a_single_jump_stays_between_its_two_frames(tmp_path):
    frames = list(read_frames(encode(tmp_path / "a.mp4", greys([50] * 6 + [200] * 6)), AS_IS))
    assert [n for n in range(11) if difference(frames[n], frames[n + 1]) > 2] == [5]


def test_changing_a_frame_does_not_reach_the_decoder(tmp_path):
    frames = [texture(32, 32)] * 4
    path = encode(tmp_path / "a.mp4", frames, **EXACT)
    for frame in read_frames(path, AS_IS):
        np.testing.assert_array_equal(frame, frames[0])
        frame[:] = 0


@pytest.mark.parametrize("fps", [None, 10, 60])
def test_counting_and_picking_agree_with_reading(tmp_path, fps):
    path, config = encode(tmp_path / "a.mp4", panning(30)), FrameConfig(short_side=32, fps=fps)
    frames = list(read_frames(path, config))
    assert len(frame_times(path, config)) == len(frames) == probe(path, config).estimated_frames
    picked = pick_frames(path, config, [len(frames) - 1, 4, 0, 4, 5])
    assert sorted(picked) == [0, 4, 5, len(frames) - 1]
    for index, frame in picked.items():
        np.testing.assert_array_equal(frame, frames[index])
    with pytest.raises(IndexError, match=f"no frame {len(frames)}"):
        pick_frames(path, config, [0, len(frames)])
