"""A piece of a video is exactly that slice of the whole, and costs no more than its length."""

import tracemalloc

import numpy as np
import pytest

from shared_data import DATA, needs_data
from twostream.video.config import FrameConfig
from twostream.video.decode import (
    frame_times,
    pick_frames,
    read_frames,
    read_timed_frames,
)
from twostream.video.source import Source
from video_files import QUICK_HEVC, encode, panning, remux

AS_IS = FrameConfig(short_side=None)
OPEN_GOP = {"x264-params": "open-gop=1:b-adapt=0:scenecut=0"}
FAST_VPX = {"deadline": "realtime", "cpu-used": "8"}
SEEKABLE = {
    "h264.mp4": ("libx264", {}),
    "h264.mkv": ("libx264", {}),
    "h264.avi": ("libx264", {}),
    "h264.ts": ("libx264", {}),
    "h264.flv": ("libx264", {}),
    "open-gop.mp4": ("libx264", OPEN_GOP),
    "open-gop.avi": ("libx264", OPEN_GOP),
    "hevc.mp4": ("libx265", QUICK_HEVC),
    "raw.h264": ("libx264", {}),
    "raw.h265": ("libx265", QUICK_HEVC),
    "vp8.webm": ("libvpx", FAST_VPX),
    "vp9.webm": ("libvpx-vp9", FAST_VPX),
    "mpeg4.avi": ("mpeg4", {}),
    "b-frames.avi": ("mpeg4", {"bf": "2"}),
    "mpeg2.ts": ("mpeg2video", {"bf": "2"}),
    "mpeg1.mpg": ("mpeg1video", {"bf": "2"}),
    "ffv1.mkv": ("ffv1", {}),
}
OTHERS = {
    "intra-refresh.mp4": ("libx264", {"intra-refresh": "1"}),
    "wmv2.wmv": ("wmv2", {}),
}


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder, frames = tmp_path_factory.mktemp("pieces"), panning(200)
    return {
        name: encode(folder / name, frames, codec, options={"g": "12", **options})
        for name, (codec, options) in (SEEKABLE | OTHERS).items()
    }


def assert_pieces_match(path, config, starts=None):
    def read(*span):
        return [(time, frame.tobytes()) for time, frame in read_timed_frames(path, config, *span)]

    whole = read()
    end = len(whole)
    for start in starts or [0, 1, *range(end // 4, end, end // 9), end - 1, end, end + 500]:
        assert read(start, start + 15) == whole[start : start + 15], f"from {start}"
    assert read(end - 9) == whole[-9:]
    assert frame_times(path, config).tolist() == [time for time, _ in whole]
    picked = pick_frames(path, config, range(3, end, 61))
    assert [frame.tobytes() for frame in picked.values()] == [frame for _, frame in whole[3::61]]


@pytest.mark.parametrize("fps", [None, 11, 30])
@pytest.mark.parametrize("name", SEEKABLE | OTHERS)
def test_pieces_equal_slices(videos, name, fps):
    assert_pieces_match(videos[name], FrameConfig(short_side=None, fps=fps))


@pytest.mark.parametrize("name", SEEKABLE | OTHERS)
def test_every_frame_is_found_and_timed(videos, name):
    np.testing.assert_allclose(frame_times(videos[name], AS_IS), np.arange(200) / 25, atol=1e-9)


def test_every_start_within_an_open_gop(videos):
    assert_pieces_match(videos["open-gop.mp4"], AS_IS, range(100, 126))


@pytest.mark.parametrize("fps", [None, 20])
def test_pieces_of_a_variable_rate(tmp_path, fps):
    times = np.random.default_rng(0).integers(5, 120, 200).cumsum().tolist()
    path = encode(tmp_path / "a.mkv", panning(200), milliseconds=times, options={"g": "12"})
    assert_pieces_match(path, FrameConfig(short_side=None, fps=fps))


@pytest.mark.parametrize("name", ["h264.ts", "h264.mkv", "open-gop.mp4", "hevc.mp4"])
def test_pieces_of_a_recording_that_begins_between_keyframes(videos, tmp_path, name):
    path = remux(videos[name], tmp_path / name, lambda packets: packets[5:])
    assert_pieces_match(path, AS_IS)


def test_pieces_of_a_video_with_an_edit_list(videos, tmp_path):
    def hide_the_opening(packets):
        shift = 17 * packets[0].duration
        for packet in packets:
            packet.pts, packet.dts = packet.pts - shift, packet.dts - shift
        return packets

    path = remux(videos["h264.mp4"], tmp_path / "a.mp4", hide_the_opening)
    assert len(list(read_frames(path, AS_IS))) == 200 - 17
    assert_pieces_match(path, AS_IS)


def test_pieces_of_joined_recordings(videos, tmp_path):
    (tmp_path / "a.ts").write_bytes(videos["h264.ts"].read_bytes() * 2)
    assert_pieces_match(tmp_path / "a.ts", AS_IS)


@needs_data
@pytest.mark.parametrize(
    "name",
    ["awkward/RATRACE_wave_f_nm_np1_fr_goo_37.avi", "ucf101-10/videos/Biking/v_Biking_g01_c01.avi"],
)
def test_pieces_of_real_videos(name):
    assert_pieces_match(DATA / name, FrameConfig(short_side=32), [40, 59, 140])


def test_a_listed_frame_that_does_not_decode_shifts_no_other(videos, tmp_path):
    def hide_a_frame(packets):
        memoryview(packets[70])[5] &= ~0x20  # MPEG-4's vop_coded bit
        return packets

    path = remux(videos["mpeg4.avi"], tmp_path / "a.avi", hide_a_frame)
    frames, clean = (list(read_frames(each, AS_IS)) for each in (path, videos["mpeg4.avi"]))
    np.testing.assert_array_equal(frames[70], clean[69])
    np.testing.assert_array_equal(frames[72:], clean[72:])
    assert_pieces_match(path, AS_IS, [60, 70, 71, 100])


def test_timestamps_in_the_order_of_decoding_cost_no_frames(videos, tmp_path):
    def forget_the_order_of_showing(packets):
        for number, packet in enumerate(packets):
            packet.pts = packet.dts = number * packet.duration
        return packets

    path = remux(videos["open-gop.mp4"], tmp_path / "a.mkv", forget_the_order_of_showing)
    frames, clean = (list(read_frames(each, AS_IS)) for each in (path, videos["open-gop.mp4"]))
    np.testing.assert_array_equal(frames, clean)


def test_a_rewritten_file_gets_a_new_index(tmp_path):
    for rate in (25, 10):
        path = encode(tmp_path / "a.mkv", panning(100), rate=rate, options={"g": "12"})
        assert_pieces_match(path, AS_IS, [80])


@pytest.fixture
def decoded(monkeypatch):
    stamps, decode = [], Source.decode

    def counting(source, packets):
        for frame in decode(source, packets):
            stamps.append(frame.pts)
            yield frame

    monkeypatch.setattr(Source, "decode", counting)
    return stamps


@pytest.mark.parametrize("fps", [None, 25])
@pytest.mark.parametrize("name", SEEKABLE)
def test_a_late_piece_does_not_decode_what_comes_before(videos, decoded, name, fps):
    config = FrameConfig(short_side=None, fps=fps)
    next(read_frames(videos[name], config, 1))  # the index is built once a process
    decoded.clear()
    assert len(list(read_frames(videos[name], config, 180, 190))) == 10
    assert 10 <= len(decoded) < 45


@pytest.mark.parametrize("fps", [None, 11, 30])
@pytest.mark.parametrize("name", ["open-gop.mp4", "b-frames.avi", "wmv2.wmv"])
def test_counting_and_picking_skip_most_of_a_long_video(tmp_path, decoded, name, fps):
    codec, options = (SEEKABLE | OTHERS)[name]
    path = encode(tmp_path / name, panning(101) * 20, codec, options={"g": "12", **options})
    config = FrameConfig(short_side=None, fps=fps)
    whole = list(read_frames(path, config))
    wanted = [0, 1, 400, 403, len(whole) - 1]
    decoded.clear()

    assert len(frame_times(path, config)) == len(whole)
    picked = pick_frames(path, config, wanted)
    np.testing.assert_array_equal([picked[at] for at in wanted], [whole[at] for at in wanted])
    assert len(decoded) < 120 if name in SEEKABLE else len(decoded) == 2 * 2020
    with pytest.raises(IndexError, match=f"no frame {len(whole)}"):
        pick_frames(path, config, [5, len(whole)])


@pytest.mark.parametrize("name", ["h264.mp4", "hevc.mp4", "vp9.webm", "mpeg4.avi"])
def test_the_times_of_a_short_clip_take_only_its_opening(videos, decoded, tmp_path, name):
    (tmp_path / name).write_bytes(videos[name].read_bytes())
    assert len(frame_times(tmp_path / name, AS_IS)) == 200
    assert len(decoded) < 4


def test_memory_grows_only_by_a_few_numbers_a_frame(tmp_path):
    def peak(count):
        path = encode(tmp_path / f"{count}.avi", panning(100) * (count // 100), "mpeg4")
        tracemalloc.start()
        try:
            assert sum(1 for _ in read_frames(path, AS_IS)) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(2_200) - peak(200) < 2_000 * 64
