"""From files to segments: long videos, changed videos, bad videos."""

import os
import shutil

import cv2
import numpy as np
import pytest

from made_stores import ListSupply, extract_here, files_of, flow_layer
from shared_data import DATA, needs_data
from twostream.extraction import worker
from twostream.extraction.plan import failures_in_job
from twostream.store.layers import FRAMES
from twostream.video.encode import write_video
from video_files import encode, panning, texture


def test_only_the_field_of_the_jump_moves(tmp_path):
    still = texture(48, 64)
    write_video(tmp_path / "a.mp4", [still] * 6 + [np.roll(still, 2, 1)] * 5, 25, lossless=True)
    store, _ = extract_here(tmp_path, tmp_path / "store")
    flow = store.flow("a.mp4", range(10))
    assert not np.delete(flow, 5, axis=0).any()
    assert np.median(flow[5, ..., 0]) == pytest.approx(2, abs=0.2)


@pytest.mark.parametrize("count", [1024, 1025, 2100])
@pytest.mark.parametrize("header", [None, 1, 5000])
def test_no_pair_is_lost_between_segments_whatever_the_header_says(
    tmp_path, monkeypatch, count, header
):
    picture = np.random.default_rng(0).integers(0, 255, (8, 8, 3), np.uint8)
    steps = np.arange(count) % 3 - 1  # field t moves by steps[t + 1]
    write_video(
        tmp_path / "a.mp4", (np.roll(picture, x, 1) for x in steps.cumsum()), 25, lossless=True
    )
    if header:
        real = worker.probe
        monkeypatch.setattr(
            worker, "probe", lambda *call: real(*call)._replace(estimated_frames=header)
        )
    store, pieces = extract_here(tmp_path, tmp_path / "store", "block")
    assert store.num_frames("a.mp4") == count
    assert len({piece.start for piece in pieces}) == len(pieces)
    np.testing.assert_allclose(
        store.flow("a.mp4", range(count - 1))[:, 4, 4, 0], steps[1:], atol=0.1
    )


def test_a_long_video_goes_on_from_the_segments_that_it_has(tmp_path):
    class OnlyTheSecondSegment(ListSupply):
        def add(self, pieces):
            self.pieces += pieces[:1]

    write_video(tmp_path / "a.mp4", panning(3100, 8, 8), 25, lossless=True)
    store, _ = extract_here(
        tmp_path, tmp_path / "store", directions=(), supply=OnlyTheSecondSegment
    )
    assert store.ids == []
    store, pieces = extract_here(tmp_path, tmp_path / "store", directions=())
    assert [piece.start for piece in pieces] == [2048, 3072]
    assert store.num_frames("a.mp4") == 3100


def test_a_new_layer_of_a_long_video_is_planned_in_one_round(tmp_path):
    write_video(tmp_path / "a.mp4", np.zeros((2100, 8, 8, 3), np.uint8), 25, lossless=True)
    extract_here(tmp_path, tmp_path / "store", directions=())
    store, pieces = extract_here(tmp_path, tmp_path / "store", "block")
    assert sorted(piece.start for piece in pieces) == [0, 1024, 2048]
    assert not store.flow("a.mp4", [2098]).any()


def test_only_new_and_changed_videos_are_computed(tmp_path):
    videos, root = tmp_path / "videos", tmp_path / "store"
    videos.mkdir()
    for name in "ab":
        encode(videos / f"{name}.mp4", panning(5), rate=ord(name))
    extract_here(videos, root)
    assert extract_here(videos, root)[1] == []

    shutil.copy2(videos / "a.mp4", tmp_path / "old.mp4")
    encode(videos / "a.mp4", panning(8))
    encode(videos / "c.mp4", panning(3))
    store, pieces = extract_here(videos, root)
    assert sorted(piece.video for piece in pieces) == ["a.mp4", "c.mp4"]
    assert [store.num_frames(video) for video in store.ids] == [8, 5, 3]

    os.replace(tmp_path / "old.mp4", videos / "a.mp4")  # noqa: PTH105
    store, pieces = extract_here(videos, root)
    assert pieces == []
    assert len(store.flow("a.mp4", range(store.num_frames("a.mp4") - 1))) == 4


def test_bad_files_are_set_aside_until_they_change(tmp_path):
    videos, root = tmp_path / "videos", tmp_path / "store"
    videos.mkdir()
    encode(videos / "good.mp4", panning(2))
    encode(videos / "single.mp4", panning(1))
    (videos / "empty.avi").touch()
    (videos / "text.avi").write_text("not a video")
    store, _ = extract_here(videos, root)
    assert store.ids == ["good.mp4"]
    assert list(store.failures) == ["empty.avi", "single.mp4", "text.avi"]
    assert "1 frame" in store.failures["single.mp4"]
    assert extract_here(videos, root)[1] == []

    encode(videos / "single.mp4", panning(4))
    (videos / "good.mp4").write_bytes(b"overwritten")
    store, _ = extract_here(videos, root)
    assert store.ids == ["single.mp4"]


def test_touching_any_copy_of_a_bad_file_tries_it_again_once(tmp_path):
    for time, name in enumerate(("a.avi", "b.avi"), 1):
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (time, time))
    for _ in range(2):
        tries = [len(extract_here(tmp_path, tmp_path / "store", directions=())[1]) for _ in "12"]
        assert tries == [1, 0]
        (tmp_path / "a.avi").touch()


def failing_with(error):
    def fail(*_):
        raise error

    return fail


@pytest.mark.parametrize(
    ("error", "stored_before"), [(PermissionError(), False), (worker.VideoError("Bad."), True)]
)
def test_only_its_job_remembers_a_lack_of_permission_or_a_failure_of_flow_alone(
    tmp_path, monkeypatch, error, stored_before
):
    encode(tmp_path / "a.mp4", panning(4))
    if stored_before:
        extract_here(tmp_path, tmp_path / "store", directions=())
    with monkeypatch.context() as patch:
        patch.setattr(worker, "probe", failing_with(error))
        store, (piece,) = extract_here(tmp_path, tmp_path / "store")
    assert (store.failures, store.ids) == ({}, ["a.mp4"] * stored_before)
    ((failure, _),) = store.index(piece.layers[0]).placed(piece.content)
    for later_ns, failed in ((0, [piece.content]), (1, [])):
        job = [FRAMES, flow_layer()], failure.planned_ns + later_ns
        assert list(failures_in_job(store, [piece.content], *job)) == failed
    assert len(extract_here(tmp_path, tmp_path / "store")[0].flow("a.mp4", range(3))) == 3


def test_a_file_that_changes_after_planning_is_not_stored_under_its_old_content(tmp_path):
    def overwriting(pieces):
        encode(tmp_path / "a.mp4", panning(9))
        return ListSupply(pieces)

    os.utime(encode(tmp_path / "a.mp4", panning(4)), (1, 1))
    (planned,) = files_of(tmp_path)
    store, _ = extract_here(tmp_path, tmp_path / "store", directions=(), supply=overwriting)
    assert not store.holds(FRAMES, planned.content)


def test_a_folder_of_frames_is_a_video(tmp_path):
    (tmp_path / "videos/clip").mkdir(parents=True)
    for number, frame in enumerate(panning(4), 1):
        cv2.imwrite(str(tmp_path / f"videos/clip/img_{number:05d}.png"), frame)
    store, _ = extract_here(tmp_path / "videos", tmp_path / "store")
    assert np.median(store.flow("clip", range(3))[..., 0]) == pytest.approx(1, abs=0.15)


def test_each_frame_keeps_its_time(tmp_path):
    encode(tmp_path / "a.mp4", panning(5), milliseconds=[0, 40, 80, 200, 240])
    store, _ = extract_here(tmp_path, tmp_path / "store", directions=())
    np.testing.assert_allclose(store.named("a.mp4").times, [0, 0.04, 0.08, 0.2, 0.24])


def test_the_same_motion_at_two_sizes_gives_nearly_the_same_flow(tmp_path):
    grain = np.random.default_rng(0).integers(0, 255, (60, 80, 3), np.uint8)
    large = [np.roll(cv2.resize(grain, (640, 480)), 6 * t, 1) for t in range(3)]
    small = [cv2.resize(frame, (320, 240), interpolation=cv2.INTER_AREA) for frame in large]
    for name, frames in (("large", large), ("small", small)):
        write_video(tmp_path / f"{name}.mp4", frames, 25, lossless=True)
    store, _ = extract_here(tmp_path, tmp_path / "store", short_side=256)
    flows = [store.flow(video, [0, 1])[:, 20:-20, 20:-20] for video in store.ids]
    assert np.abs(flows[0] - flows[1]).mean() < 0.1
    assert flows[0][..., 0].mean() == pytest.approx(6 * 341 / 640, abs=0.1)


@needs_data
def test_awkward_files_are_stored_with_the_frames_that_decode(tmp_path):
    store, _ = extract_here(DATA / "awkward", tmp_path, short_side=32)
    counts = {video[:6]: store.num_frames(video) for video in store.ids if "testsrc2" not in video}
    assert counts == {
        **{"RATRAC": 72, "Truman": 48, "SOX5yA": 332, "av1_vi": 125, "sine_s": 100},
        **{"discar": 25, "nasa_1": 17, "h265_1": 30, "bt601_": 60, "test_n": 12},
    }
    assert [store.num_frames(video) for video in store.ids if "testsrc2" in video] == [25, 30]
    assert list(store.failures) == ["gradient.gif"]
