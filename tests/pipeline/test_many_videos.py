"""`predict`, `detect` and the feature exports, which share one way through many videos."""

import csv
import json
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pyarrow.parquet as pq
import pytest
import yaml

import twostream as package
from twostream.inference.predictor import Predictor
from twostream.stages import apply
from twostream.stages.apply import ledger

from .projects import BOTH_STREAMS, COLOURS, sliding, write_clip, write_recipe

POISON = """
import os, time, torch, twostream

class Net(twostream.Backbone):
    width = token_width = 1

    def __init__(self, channels):
        super().__init__()
        self.neck = torch.nn.Flatten()

    def features(self, frames):
        if len(frames) > 1 and frames.min() > 1.5:
            time.sleep(600)
        if len(frames) > 1 and frames.max() < -1:
            os._exit(1)
        return frames.flatten(1).mean(1)[:, None, None, None]
"""


def rows_of(file):
    with Path(file).open(encoding="utf-8") as text:
        return list(csv.DictReader(text))


def write_clips(count, folder="new"):
    """Red and blue in turns. Returns each one's colour."""
    colours = {f"{folder}/{n:02}.y4m": ("red", "blue")[n % 2] for n in range(count)}
    for n, (name, colour) in enumerate(colours.items()):
        write_clip(Path(name), sliding(n), COLOURS[colour])
    return colours


@pytest.fixture
def predicted(monkeypatch):
    """The videos that this process has classified. Every answer is saved at once."""
    names, predict = [], Predictor.predict
    monkeypatch.setattr(ledger, "_SECONDS_BETWEEN_SAVES", -1)
    monkeypatch.setattr(Predictor, "predict", lambda m, v, t: names.append(v) or predict(m, v, t))
    return names


@pytest.fixture
def recordings(found):
    """The folder of the generated recordings, with their `splits.csv`."""
    return next(found["folder"].glob("twostream-work/output/videos/recordings-*"))


def test_a_stopped_job_goes_on_where_it_was(twostream, finished, predicted, monkeypatch):
    colours, predict = write_clips(5), Predictor.predict

    def stop_at_the_fourth(model, video, top):
        if video == "new/03.y4m":
            raise KeyboardInterrupt
        return predict(model, video, top)

    with monkeypatch.context() as patch:
        patch.setattr(Predictor, "predict", stop_at_the_fourth)
        assert twostream("predict", finished["model"], "new", "--out", "out.csv").status == 1
    assert not Path("out.csv").exists()
    assert twostream("predict", finished["model"], "new", "--out", "out.csv").status == 0

    assert predicted == list(colours)
    assert [(row["video"], row["label"]) for row in rows_of("out.csv")] == list(colours.items())
    assert {row["unknown"] for row in rows_of("out.csv")} <= {"true", "false"}


def test_no_answer_outlives_its_file_its_options_or_its_model(twostream, finished, predicted):
    write_clips(2)
    model = shutil.copytree(finished["model"], Path("model"))

    def computed(*options):
        predicted.clear()
        assert twostream("predict", model, "new", "--out", "out.csv", *options).status == 0
        return len(predicted), [row["label"] for row in rows_of("out.csv")]

    assert computed() == (2, ["red", "blue"])
    assert computed() == (0, ["red", "blue"])
    write_clip(Path("new/00.y4m"), sliding(0), COLOURS["blue"])  # of the same size
    assert computed() == (1, ["blue", "blue"])
    assert computed("--top", 1) == (2, ["blue", "blue"])
    card = model / "model.json"
    card.write_text(card.read_text().replace('"blue"', '"navy"'))
    assert computed() == (2, ["navy", "navy"])


def test_a_short_job_leaves_only_its_output_and_a_list_of_bad_files(
    twostream, finished, monkeypatch
):
    monkeypatch.setattr(ledger, "_SECONDS_BETWEEN_SAVES", 10**6)
    write_clips(2)
    Path("new/00b.mp4").write_text("no video")
    Path("list.txt").write_text("new/01.y4m\nnew/gone.mp4\nnew/00b.mp4\nnew/01.y4m\n")

    ended = twostream("predict", finished["model"], "list.txt", "--out", "out/a.csv")

    assert ended.status == 2
    assert [row["label"] for row in rows_of("out/a.csv")] == ["blue", "", "", "blue"]
    assert [r["video"] for r in rows_of("out/a.csv.failed.csv")] == ["new/gone.mp4", "new/00b.mp4"]
    assert twostream("predict", finished["model"], "new/01.y4m", "--out", "out/a.csv").status == 0
    assert [file.name for file in Path("out").iterdir()] == ["a.csv"]


def test_long_work_moves_to_ray_and_gives_the_same_answers(twostream, finished, monkeypatch):
    colours, on_ray, rest = write_clips(9), apply._on_ray, []
    here = twostream("predict", finished["model"], "new", "--json").json
    monkeypatch.setattr(apply, "_SECONDS_TO_MEASURE", 0)
    monkeypatch.setattr(apply, "_SECONDS_WORTH_RAY", 0)
    monkeypatch.setattr(apply.os, "cpu_count", lambda: 2)
    monkeypatch.setattr(apply, "_on_ray", lambda *a: rest.append(a[-1].left.videos) or on_ray(*a))

    there = twostream("predict", finished["model"], "new", "--json").json

    assert rest == [7]
    assert [(each["video"], each["top"][0]["label"]) for each in there] == list(colours.items())
    assert [each["top"][0]["probability"] for each in there] == pytest.approx(
        [each["top"][0]["probability"] for each in here], abs=1e-5
    )


@pytest.mark.cluster
def test_videos_that_kill_or_hang_their_worker_are_set_aside(twostream, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(apply, "_has_cluster", lambda: True)
    write_recipe(tmp_path)
    Path("poison.py").write_text(POISON)
    write_clips(10)
    for name, level in (("black", 16), ("white", 235)):
        write_clip(Path(f"new/00-{name}.y4m"), np.full((6, 32, 32), level))

    options = "--format", "actionformer", "--videos", "new", "--out", "out", "--stall-seconds", 5
    ended = twostream("export", "tiny.yaml", "model.rgb.backbone=poison:Net", *options)

    del sys.modules["poison"]
    assert ended.status == 2, ended.stderr
    assert [row["error"] for row in rows_of("out/videos.csv.failed.csv")] == [
        f"new/00-{name}.y4m: It hung or crashed a worker 2 times." for name in ("black", "white")
    ]
    assert len(list(Path("out").glob("*.npy"))) == 10


def test_detect_writes_the_detectors_events_in_every_form(twostream, found, recordings, tmp_path):
    video = recordings / "recording_000.mp4"
    events = package.load_model(found["model"]).detect(video)
    options = "--activitynet", tmp_path / "a.json", "--subtitles", tmp_path, "--timeline", tmp_path

    ended = twostream("detect", found["model"], video, "--out", tmp_path / "e.parquet", *options)

    assert ended.status == 0 and events
    rows = pq.read_table(tmp_path / "e.parquet").to_pylist()
    assert rows == [{"video": str(video)} | event for event in events]
    results = json.loads((tmp_path / "a.json").read_text())["results"]["recording_000"]
    assert [(*each["segment"], each["label"], each["score"]) for each in results] == [
        tuple(event.values()) for event in events
    ]
    picture = "".join(ElementTree.parse(tmp_path / "recording_000.svg").getroot().itertext())
    subtitles = (tmp_path / "recording_000.srt").read_text().splitlines()
    assert all(each["label"] in picture and each["label"] in subtitles for each in events)


def test_the_wrong_kind_of_model_is_told_the_right_command(twostream, found, finished):
    for words, advice in (
        (("predict", found["model"], "videos"), "twostream detect"),
        (("detect", finished["model"], "videos"), "twostream predict"),
        (("export", found["model"], "--format=features", "--videos=videos", "-oa"), "actionformer"),
    ):
        ended = twostream(*words)
        assert (ended.status, advice in ended.stderr) == (2, True)


def test_features_of_files_are_those_of_the_store(twostream, finished):
    (store,) = Path("twostream-work/stores").iterdir()
    export = "export", finished["model"], "--format", "features"
    Path("list.csv").write_text("n,file\n1,videos/red/red3.y4m\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(apply, "_MOST_VIDEOS_IN_PROCESS", 20)
        assert twostream(*export, "--store", store, "--out", "a.parquet").status == 0
    assert twostream(*export, "--videos", "list.csv", "--out", "b.csv").status == 0

    stored = {row["video"]: row for row in pq.read_table("a.parquet").to_pylist()}["red/red3.y4m"]
    (row,) = rows_of("b.csv")
    assert row["predicted"] == stored["predicted"] == "red"
    assert json.loads(row["rgb"]) == pytest.approx(stored["rgb"], abs=1e-4)


@pytest.fixture
def two_days(tmp_path, monkeypatch):
    """Recordings of 4 seconds that are red from 1 to 3, three of them under one name."""
    monkeypatch.chdir(tmp_path)
    write_recipe(tmp_path)
    for seed, name in enumerate(("a/cam.1", "b/cam.1", "b/CAM_1", "b/new")):
        grey = write_clip(Path(f"videos/{name}.y4m"), sliding(seed, 1, frames=40)).read_bytes()
        red = write_clip(Path("red.y4m"), sliding(seed, 1, frames=40), COLOURS["red"]).read_bytes()
        frames = [each.split(b"FRAME\n") for each in (grey, red)]
        frames[0][11:31] = frames[1][11:31]
        Path(f"videos/{name}.y4m").write_bytes(b"FRAME\n".join(frames[0]))
    Path("labels.csv").write_text(
        "video,start,end,label,split\n"
        "a/cam.1.y4m,1,3,goes red,train\na/cam.1.y4m,2,2.5,blink,train\n"
        "b/CAM_1.y4m,1,3,goes red,validation\nb/cam.1.y4m,1,3,goes red,test\n"
    )
    return "--videos", "videos", "--labels", "labels.csv", "--out", "out", "--step", 0.5


def test_mstcn_gets_a_label_for_each_vector_from_a_recipes_streams(twostream, two_days):
    flow = f"model.flow={json.dumps(BOTH_STREAMS['model.flow'])}"
    assert twostream("export", "tiny.yaml", flow, "--format", "mstcn", *two_days).status == 0

    ids = {row["video"]: row["id"] for row in rows_of("out/videos.csv")}
    assert len({each.lower() for each in ids.values()}) == 4 and "." not in "".join(ids.values())
    first = ids["videos/a/cam.1.y4m"]
    labels = Path(f"out/groundTruth/{first}.txt").read_text().split("\n")[:-1]
    assert labels == [*["background"] * 2, *["goes_red"] * 2, "blink", "goes_red", *labels[:2]]
    assert Path("out/mapping.txt").read_text() == "0 background\n1 blink\n2 goes_red\n"
    assert Path("out/splits/train.split1.bundle").read_text() == f"{first}.txt\n"
    assert Path("out/splits/unlabelled.split1.bundle").read_text() == "new.txt\n"
    assert not Path("out/groundTruth/new.txt").exists()
    features = np.load(f"out/features/{first}.npy")
    assert features.dtype == np.float32 and features.shape[1] == 8
    from_first = np.linalg.norm(features - features[:, :1], axis=0)
    assert min(from_first[2:6]) > max(from_first[[0, 1, 6, 7]])


def test_actionformer_finds_each_vector_at_its_time_and_never_a_stale_one(
    twostream, found, two_days, monkeypatch
):
    monkeypatch.setattr(ledger, "_SECONDS_BETWEEN_SAVES", -1)
    export = "export", found["model"], "--format", "actionformer", *two_days
    assert twostream(*export).status == 0

    config = yaml.safe_load(Path("out/actionformer.yaml").read_text())["dataset"]
    database = json.loads(Path("out/annotations.json").read_text())["database"]
    (tested,) = (each for each in database.values() if each["subset"] == "test")
    assert tested["annotations"] == [{"segment": [1, 3], "label": "goes red", "label_id": 1}]
    third = (2 * config["feat_stride"] + config["num_frames"] / 2) / tested["fps"]
    assert (third, tested["duration"]) == pytest.approx((1.25, 4))
    features = np.load("out/new.npy")
    assert features.shape == (8, config["input_dim"])

    assert twostream(*export, "--step", 1).status == 0
    assert len(np.load("out/new.npy")) == 4
    assert twostream(*export).status == 0
    assert np.array_equal(np.load("out/new.npy"), features)


@pytest.mark.parametrize("videos", ["new", "list.txt"])
def test_unlabelled_videos_are_extracted(twostream, project, videos):
    write_clips(3)
    Path("new/bad.mp4").write_text("no video")
    Path("new/worse.mp4").write_text("none either")
    Path("list.txt").write_text("new/00.y4m\nnew/02.y4m\nnew/bad.mp4\nnew/worse.mp4\n")

    result = twostream("extract", "tiny.yaml", f"data.videos={videos}", "--json").json

    expected = ["00.y4m", "01.y4m", "02.y4m"] if videos == "new" else ["00.y4m", "02.y4m"]
    assert package.open_store(result["store"]).ids == expected
    assert [each["video"] for each in result["failed"]] == ["bad.mp4", "worse.mp4"]
