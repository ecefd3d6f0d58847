"""Files that are no videos, are damaged, or are past a limit; and sound ones that look odd."""

import re
import struct
import subprocess
import sys
import wave
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from twostream.video.config import FrameConfig
from twostream.video.decode import VideoError, frame_times, probe, read_frames
from video_files import QUICK_HEVC, difference, encode, panning, remux, texture

AS_IS = FrameConfig(short_side=None)
KINDS = {
    "h264.mp4": {"muxer": {"movflags": "faststart"}},
    "fragmented.mp4": {"muxer": {"movflags": "frag_keyframe+empty_moov"}},
    "h264.mkv": {},
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"deadline": "realtime"}},
    "mpeg4.avi": {"codec": "mpeg4"},
    "h264.ts": {},
}


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder, frames = tmp_path_factory.mktemp("sound"), panning(60, 96, 128)
    return {
        name: encode(folder / name, frames, **kind).read_bytes() for name, kind in KINDS.items()
    }


def saved(path, content):
    path.write_bytes(content)
    return path


def reason(path, config=AS_IS):
    with pytest.raises(VideoError) as caught:
        list(read_frames(path, config))
    assert path.name not in str(caught.value)
    return str(caught.value)


def test_files_that_are_no_videos(tmp_path):
    assert "empty" in reason(saved(tmp_path / "a.avi", b""))
    assert "not a video" in reason(saved(tmp_path / "a.avi", b"Dear diary,\n" * 500))
    with wave.open(str(tmp_path / "a.mp4"), "w") as audio:
        audio.setparams((1, 2, 8000, 0, "NONE", ""))
        audio.writeframes(bytes(1600))
    assert "not a video" in reason(tmp_path / "a.mp4")


def test_audio_only(tmp_path):
    with av.open(tmp_path / "a.mp4", "w") as container:
        stream = container.add_stream("aac", 8000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 4096), np.float32), "fltp", "mono")
        frame.sample_rate = 8000
        container.mux([*stream.encode(frame), *stream.encode()])
    assert "no video stream" in reason(tmp_path / "a.mp4")


def test_an_mp4_without_its_index(tmp_path):
    content = encode(tmp_path / "a.mp4", panning(10)).read_bytes()
    assert "index is missing" in reason(
        saved(tmp_path / "a.mp4", content[: content.index(b"moov") - 4])
    )


def test_an_unknown_codec(tmp_path, sound):
    content = sound["mpeg4.avi"].replace(b"FMP4", b"QQQQ")
    assert "no decoder" in reason(saved(tmp_path / "a.avi", content))


def test_a_missing_file_is_an_os_error(tmp_path):
    with pytest.raises(FileNotFoundError):
        probe(tmp_path / "absent.mp4", AS_IS)


@pytest.mark.parametrize("locked", ["a.avi", "frames", "frames/2.png"])
def test_a_video_without_read_permission(tmp_path, sound, locked):
    saved(tmp_path / "a.avi", sound["mpeg4.avi"])
    (tmp_path / "frames").mkdir()
    for name in ("1.png", "2.png"):
        cv2.imwrite(str(tmp_path / "frames" / name), texture(16, 16))
    tmp_path.chmod(0o755)
    (tmp_path / locked).chmod(0)
    code = f"""
import os, pathlib
from twostream.video.decode import FrameConfig, read_frames
os.chdir({str(tmp_path)!r})
if os.getuid() == 0:  # Root may read anything.
    os.setuid(65534)
try:
    list(read_frames(pathlib.Path({locked.partition("/")[0]!r}), FrameConfig()))
except ValueError as error:
    print(type(error).__name__, error)
"""
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    (tmp_path / locked).chmod(0o755)
    assert printed.strip() == "VideoError There is no permission to read it."


@pytest.mark.parametrize("kept", [0.53, 0.71, 0.93])
@pytest.mark.parametrize("name", KINDS)
def test_a_file_cut_off_part_way(tmp_path, sound, name, kept):
    assert len(frame_times(saved(tmp_path / name, sound[name]), AS_IS)) == 60
    assert "cut off" in reason(saved(tmp_path / name, sound[name][: int(len(sound[name]) * kept)]))


def test_an_avi_cut_between_two_frames(tmp_path, sound):
    content = sound["mpeg4.avi"]
    cut = content[: content.index(b"00dc", len(content) // 2)]
    assert "cut off" in reason(saved(tmp_path / "a.avi", cut))


@pytest.mark.parametrize("name", ["h264.mp4", "h264.mkv", "mpeg4.avi"])
def test_a_download_that_stopped_in_a_file_of_the_full_size(tmp_path, sound, name):
    content = sound[name]
    unfinished = content[: len(content) * 8 // 10].ljust(len(content), b"\0")
    assert re.search("cut off|damaged", reason(saved(tmp_path / name, unfinished)))


def test_a_bare_stream_that_ends_inside_a_frame(tmp_path):
    content = encode(tmp_path / "a.h264", panning(20), options={"g": "1"}).read_bytes()
    assert "cut off" in reason(saved(tmp_path / "a.h264", content[:-100]))


def spoil(path, numbers, where):
    """Overwrite some bytes of these packets, `where` of the way through each."""

    def overwrite(packets):
        for number in numbers:
            at = max(int(where * packets[number].size), 6)
            view = memoryview(packets[number])[at : at + 40]
            view[:] = b"\x01" * len(view)
        return packets

    return remux(path, path.with_stem("spoilt"), overwrite)


@pytest.mark.parametrize("where", [0, 0.5])
@pytest.mark.parametrize("number", [21, 59])
@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "libx264"), ("a.mkv", "libx265"), ("a.avi", "mpeg4")]
)
def test_one_bad_frame_costs_no_others(tmp_path, name, codec, number, where):
    options = {"bf": "0", "g": "250"} | (QUICK_HEVC if codec == "libx265" else {})
    path = encode(tmp_path / name, panning(60, 96, 128), codec, options=options)
    clean, spoilt = list(read_frames(path, AS_IS)), spoil(path, [number], where)
    frames = list(read_frames(spoilt, AS_IS))
    assert len(frames) == len(frame_times(spoilt, AS_IS)) == 60
    np.testing.assert_array_equal(frames[:number], clean[:number])
    assert not np.array_equal(frames[number], clean[number])


def test_frames_after_a_glitch_recover_at_the_next_keyframe(tmp_path):
    path = encode(tmp_path / "a.mpg", panning(60, 96, 128), "mpeg1video", options={"g": "10"})
    clean, frames = (list(read_frames(each, AS_IS)) for each in (path, spoil(path, [31], 0.5)))
    assert len(frames) == 60
    assert [n for n in range(60) if difference(frames[n], clean[n])] == list(range(31, 40))


@pytest.mark.parametrize("name", ["h264.mp4", "h264.mkv", "mpeg4.avi"])
def test_a_file_that_is_mostly_garbage(tmp_path, sound, name):
    assert "damaged" in reason(spoil(saved(tmp_path / name, sound[name]), range(10, 50), 0))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    name=st.sampled_from(list(KINDS)), seed=st.integers(0, 2**32), start=st.sampled_from([0, 50])
)
def test_any_damage_gives_frames_or_a_video_error(tmp_path_factory, sound, name, seed, start):
    random = np.random.default_rng(seed)
    content = np.frombuffer(sound[name], np.uint8).copy()
    content[random.integers(random.choice([600, len(content)]), size=4)] = random.integers(
        256, size=4
    )
    path = saved(tmp_path_factory.mktemp("damaged") / name, content.tobytes())
    with suppress(VideoError):
        assert len(list(read_frames(path, FrameConfig(short_side=16), start))) <= 60 - start


@pytest.mark.parametrize("claimed", [0, 5, 100_000])
def test_a_wrong_frame_count_in_the_header(tmp_path, sound, claimed):
    content = bytearray(sound["mpeg4.avi"])
    struct.pack_into("<I", content, content.index(b"avih") + 24, claimed)
    struct.pack_into("<I", content, content.index(b"strh") + 40, claimed)
    assert len(frame_times(saved(tmp_path / "a.avi", content), AS_IS)) == 60


def test_a_matroska_file_written_as_a_stream(tmp_path):
    assert len(frame_times(encode(tmp_path / "a.mkv", panning(9), muxer={"live": "1"}), AS_IS)) == 9


def test_metadata_that_is_not_utf8(tmp_path, sound):
    content = sound["mpeg4.avi"].replace(b"Lavf", b"\xe9\xff\xfe\xe8")
    assert len(frame_times(saved(tmp_path / "a.avi", content), AS_IS)) == 60


@pytest.mark.parametrize(
    "name",
    ["-a_(1)_[x]&y;#!+%20.avi", "a.b.avi", "é 1.MP4", "concat:a|b.avi", "%03d.png", "a.m3u8"],
)
def test_names_are_only_names(tmp_path, monkeypatch, sound, name):
    monkeypatch.chdir(tmp_path)
    assert len(frame_times(saved(Path(name), sound["mpeg4.avi"]), AS_IS)) == 60


@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile other.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.ts\n#EXT-X-ENDLIST\n",
    ],
)
@pytest.mark.parametrize("name", ["a.avi", "a.m3u8"])
def test_a_playlist_is_not_followed(tmp_path, monkeypatch, playlist, name):
    monkeypatch.chdir(tmp_path)
    encode(tmp_path / "other.ts", panning(5))
    assert "not a video" in reason(saved(tmp_path / name, playlist.encode()))


def test_oversize_frames_are_refused_from_the_header(tmp_path):
    path = saved(tmp_path / "a.y4m", b"YUV4MPEG2 W12000 H9000 F25:1 C420\nFRAME\n" + bytes(99))
    assert "limit of 67,108,864 pixels" in reason(path)


def test_extreme_aspect_ratios_are_refused(tmp_path):
    def stretch(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(8)

    assert "32:1" in reason(encode(tmp_path / "a.mp4", [texture(8, 512)]))
    assert "32:1" in reason(encode(tmp_path / "b.mp4", [texture(16, 128)], prepare=stretch))
