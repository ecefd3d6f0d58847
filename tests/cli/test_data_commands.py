"""check, flow, inspect and extract --dry-run."""

import json
import shutil

import cv2
import numpy as np
import pytest

from made_stores import extract_here
from twostream.video.config import FrameConfig
from twostream.video.decode import read_frames
from twostream.video.encode import write_video
from video_files import panning


@pytest.fixture
def videos(tmp_path):
    for name, count in (("run/a", 20), ("run/b", 30), ("walk/c", 25), ("walk/d", 21)):
        (tmp_path / "videos" / name).parent.mkdir(parents=True, exist_ok=True)
        write_video(tmp_path / f"videos/{name}.mp4", panning(count), 25, lossless=True)
    return tmp_path / "videos"


def test_check_reports_missing_and_duplicate_files_and_shared_groups(twostream, videos, tmp_path):
    shutil.copy(videos / "run/a.mp4", videos / "run/copy.mp4")
    (tmp_path / "list.csv").write_text(
        "path,label,split,group\nrun/a.mp4,run,train,1\nrun/copy.mp4,run,test,1\n"
        "walk/c.mp4,walk,train,2\nwalk/gone.mp4,walk,test,3\n"
    )
    arguments = ("check", "hybrid", f"data.videos={videos}", f"data.splits={tmp_path}/list.csv")
    found = twostream(*arguments, "--json").json
    assert found["totals"] == {"train": 2, "validation": 0, "test": 1}
    assert (found["missing"], found["duplicates"]) == (
        ["walk/gone.mp4"],
        [["run/a.mp4", "run/copy.mp4"]],
    )
    assert found["shared_groups"] == {"1": ["train", "test"]}
    assert "run/a.mp4 = run/copy.mp4" in twostream(*arguments).stdout


def test_flow_writes_flo_files_or_a_video_beside_its_flow(twostream, videos, tmp_path):
    assert twostream("flow", videos / "run/a.mp4", "--flo", "-o", tmp_path / "flo").status == 0
    fields = [cv2.readOpticalFlow(str(file)) for file in sorted((tmp_path / "flo").iterdir())]
    np.testing.assert_allclose(np.median(fields, axis=(1, 2)), [[1, 0]] * 19, atol=0.15)

    assert twostream("flow", videos / "run/a.mp4", "-o", tmp_path / "both.mp4").status == 0
    frames = np.stack(list(read_frames(tmp_path / "both.mp4", FrameConfig(short_side=None))))
    assert frames.shape == (19, 48, 128, 3)
    red, green, blue = frames[:, :, 64:].mean((0, 1, 2))
    assert red > 200 and max(green, blue) < 150  # motion to the right
    assert twostream("flow", videos / "run/a.mp4", "-o", videos / "run/a.mp4").status == 2


def test_inspect_counts_draws_and_verifies(twostream, videos, tmp_path):
    (videos / "run/bad.avi").write_text("not a video")
    extract_here(videos, tmp_path / "store")
    found = twostream(
        "inspect", tmp_path / "store", "--verify", "--sheet", tmp_path / "s.png", "--json"
    ).json
    shards = list((tmp_path / "store").glob("*/shards/*"))
    assert [layer["rows"] for layer in found["layers"]] == [96, 92]
    assert (found["bytes"], found["damaged"]) == (sum(shard.stat().st_size for shard in shards), [])
    assert [each["video"] for each in found["failed"]] == ["run/bad.avi"]
    assert cv2.imread(str(tmp_path / "s.png")).std() > 10

    shards[0].write_bytes(shards[0].read_bytes()[::-1])
    ended = twostream("inspect", tmp_path / "store", "--verify", "--json")
    assert (ended.status, json.loads(ended.stdout)["damaged"]) == (1, [str(shards[0])])


def test_a_dry_run_foresees_the_size_and_stores_nothing(twostream, videos, tmp_path):
    settings = (f"data.videos={videos}", "data.short_side=null", f"store={tmp_path}/store")
    guess = twostream("extract", "hybrid", *settings, "--dry-run", "--json").json
    assert (guess["videos"], guess["frames"], (tmp_path / "store").exists()) == (4, 96, False)
    extract_here(videos, tmp_path / "store")
    stored = sum(shard.stat().st_size for shard in (tmp_path / "store").glob("*/shards/*"))
    assert guess["bytes"] == pytest.approx(stored, rel=0.1)
    assert twostream("extract", "hybrid", *settings, "--dry-run", "--json").json["videos"] == 0


def test_check_sees_one_recording_in_both_the_train_and_the_test_folder(twostream, tmp_path):
    for name in ("train/Run/v_Run_g01_c01", "train/Walk/v_Walk_g01_c01", "test/Run/v_Run_g01_c02"):
        (tmp_path / name).parent.mkdir(parents=True)
        write_video(tmp_path / f"{name}.mp4", panning(len(name)), 25)
    assert "Run/g01" in twostream("check", "hybrid", f"data.videos={tmp_path}").stdout


def test_a_third_folder_beside_train_and_val_is_not_taken_for_a_class(twostream, tmp_path):
    for name in ("train/run", "val/run", "unlabelled"):
        (tmp_path / name).mkdir(parents=True)
        write_video(tmp_path / name / "a.mp4", panning(3), 25)
    ended = twostream("check", "hybrid", f"data.videos={tmp_path}")
    assert ended.status == 2
    assert "also 'unlabelled', which names no subset" in ended.stderr


def test_check_describes_timed_events(twostream, tmp_path):
    for name in ("a", "b"):
        write_video(tmp_path / f"{name}.mp4", panning(30 if name == "a" else 20), 1)
    (tmp_path / "times.csv").write_text("video,start,end,label\na,3,9,run\na,26,29,run\n")
    data = (f"data.videos={tmp_path}", f"data.splits={tmp_path}/times.csv", "data.events=true")
    shown = twostream("check", "events", *data).stdout
    assert ["run", "2", "0.15", "3.00", "4.50", "6.00"] in map(str.split, shown.splitlines())
    assert "18.0% is in events, 42.0% is background and 40.0% is unlabelled" in shown
    found = twostream("check", "events", *data, "--json").json
    assert (found["classes"], found["missing"]) == (["run"], [])
    assert found["totals"] == {"train": 1, "validation": 0, "test": 1}
