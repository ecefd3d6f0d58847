"""The commands that use a saved model never lose a file, an answer or a secret of the user's."""

import csv
import os
import shutil
import sys
from contextlib import closing
from pathlib import Path

import pytest

from twostream.cli import main
from twostream.datasets.unlabelled import Found, find_videos
from twostream.stages.apply import worker
from twostream.stages.apply.ledger import Answer, Ledger
from twostream.stages.apply.outputs import write_subtitles
from twostream.storage import locate

FORMAT_1 = Path(__file__).parents[1] / "formats/1"
MODEL = FORMAT_1 / "model"


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(FORMAT_1 / "right.mp4", "a.mp4")


def rows_of(file):
    with Path(file).open(encoding="utf-8") as text:
        return list(csv.DictReader(text))


@pytest.mark.parametrize(
    "command",
    [("predict", MODEL), ("detect", MODEL), ("export", MODEL, "--format=features", "--videos")],
)
def test_a_list_is_not_replaced_by_its_answers(twostream, command):
    Path("list.csv").write_text("a.mp4,my notes")

    ended = twostream(*command, "list.csv", "--out", "./list.csv")

    assert ended.status == 2 and "is an input" in ended.stderr
    assert Path("list.csv").read_text() == "a.mp4,my notes"


def test_a_slip_in_the_arguments_is_named_before_any_work(twostream):
    Path("folder.csv").mkdir()
    assert "is a folder" in twostream("predict", MODEL, "a.mp4", "--out", "folder.csv").stderr
    assert "VIDEO is empty" in twostream("predict", MODEL, "").stderr


def test_an_export_leaves_another_datasets_folder_alone(twostream):
    locate("mine/groundTruth/a.txt").write_bytes(b"walk\n")
    export = "export", MODEL, "--format", "mstcn", "--videos", "a.mp4", "--out"

    ended = twostream(*export, "mine")

    assert ended.status == 2 and "groundTruth/a.txt" in ended.stderr
    assert [each.path for each in locate("mine").walk()] == ["groundTruth/a.txt"]
    assert [twostream(*export, "new").status for _ in range(2)] == [0, 0]
    assert Path("new/features/a.npy").is_file()


def test_only_our_own_subtitles_are_replaced():
    def detect(label):
        with closing(Ledger([Found("a"), Found("b")], str, None)) as ledger:
            for video in ledger.missing():
                ledger.record(Answer(video, {"events": [{"start": 0, "end": 1, "label": label}]}))
            write_subtitles(locate("."), ledger)

    Path("a.srt").write_text("a drone's positions")
    detect("walk")
    detect("run")

    assert {file.name: file.read_text().split()[-1] for file in Path().glob("*.srt")} == {
        "a.srt": "positions",
        "a.events.srt": "run",
        "b.srt": "run",
    }


def test_a_timelines_table_has_its_windows(twostream):
    predict = "predict", MODEL, "a.mp4", "--timeline", "--window", 0.1
    (prediction,) = twostream(*predict, "--out", "out.csv", "--json").json

    assert len(prediction["timeline"]) > 1
    assert [(float(r["start"]), float(r["end"]), r["label"]) for r in rows_of("out.csv")] == [
        (each["start_seconds"], each["end_seconds"], each["top"][0]["label"])
        for each in prediction["timeline"]
    ]


def test_a_video_with_the_longest_name_is_explained(twostream):
    video = Path("a.mp4").rename(f"{'跳' * 83}.mp4")
    (prediction,) = twostream("predict", MODEL, video, "--explain", "--out", "out", "--json").json
    assert Path(prediction["explanation"]).read_bytes().startswith(b"\x89PNG")


class CrashesOnA(worker.Setup):
    """It stands in for the model, so that the child need not import torch."""

    def load(self):
        pytest.fail("A crash would have ended this process.")

    def load_watched(self):
        answer = {"top": [{"label": "right", "probability": 1}]}
        return lambda video: os._exit(1) if video.name == "a.mp4" else Answer(video, answer)


def test_one_of_two_videos_may_crash_the_decoder(twostream, monkeypatch):
    monkeypatch.setattr("twostream.stages.apply.Setup", CrashesOnA)
    monkeypatch.syspath_prepend(Path(__file__).parents[2])  # The child imports this module.
    shutil.copy("a.mp4", "b.mp4")

    assert twostream("predict", MODEL, "a.mp4", "b.mp4", "--out", "out.csv").status == 2
    assert [row["label"] for row in rows_of("out.csv")] == ["", "right"]


def test_odd_lines_of_a_list_are_bad_videos_and_keep_no_password(twostream, monkeypatch):
    monkeypatch.setattr("twostream.stages.apply._MOST_VIDEOS_IN_PROCESS", 3)
    Path("list.txt").write_text(f"{'x' * 300}.mp4\nhttp://me:hunter2@127.0.0.1/b.mp4\na.mp4\n")

    ended = twostream("predict", MODEL, "list.txt", "--out", "out.csv")

    assert ended.status == 2
    assert [bool(row["label"]) for row in rows_of("out.csv")] == [False, False, True]
    written = [file.read_text() for file in Path().glob("out.csv*")]
    assert "hunter2" not in "".join([ended.stdout, ended.stderr, *written])


def test_a_listed_folder_of_frames_is_new_once_a_frame_is_added():
    Path("list.txt").write_text("clip.mp4")
    found = []
    for number in range(3):
        locate(f"clip.mp4/{number}.jpg").write_bytes(b"x")
        found += find_videos(["list.txt"])
    assert found[1] != found[2]


def test_a_reader_may_leave_before_the_result(monkeypatch):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as pipe:
        monkeypatch.setattr(sys, "stdout", pipe)
        assert main(["recipe", "clips"]) == 0
