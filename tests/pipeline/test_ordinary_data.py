"""Whole runs on motion and files as people have them."""

import csv
from pathlib import Path

import cv2
import numpy as np
import pyarrow.parquet as pq
import pytest
import yaml

import twostream as package

from .projects import BOTH_STREAMS, COLOURS, scored, sliding, write_clip, write_colours


def test_left_and_right_are_told_apart_with_no_word_on_flipping(project):
    rng = np.random.default_rng(0)

    def swipe(path, step):
        frames = np.tile(rng.integers(16, 128, (32, 32)), (12, 1, 1))
        x, y = rng.integers(32), rng.integers(4, 20)
        for t, frame in enumerate(frames):
            frame[y : y + 8, (x + step * t + np.arange(8)) % 32] = 235
        return write_clip(path, frames, fps=25)

    steps = {"left": -1, "right": 1}
    for n in range(30):
        for name, step in steps.items():
            swipe(Path(f"videos/{name}/{n}.y4m"), step)
    stream = {"backbone": "test_resnet", "weights": "scratch", "size": 32}
    recipe = {
        "data": {"videos": "videos", "short_side": None},
        "model": {"rgb": stream, "flow": stream | {"unit": 1}},
        "train": {"epochs": 6, "min_epoch_samples": 256, "lr": 3e-3, "precision": "float32"},
        "sweep": {"trials": 1, "views": 1},
    }
    Path("small.yaml").write_text(yaml.safe_dump(recipe))

    result = package.run("small.yaml", {"train.workers": 1, "train.cpus_per_worker": 1})

    model = package.load_model(result["model"])
    hits = [
        model.predict(swipe(Path("fresh.y4m"), step))["top"][0]["label"] == name
        for name, step in [*steps.items()] * 20
    ]
    assert min(result["top1"]["fused"], np.mean(hits)) >= 0.95


def test_speeds_learned_at_one_rate_are_told_apart_at_others(project):
    speeds = {"slow": 60, "fast": 120}  # pixels a second

    def film(path, seed, speed, fps):
        return write_clip(path, sliding(seed, speed // fps, frames=fps // 3, side=64), fps=fps)

    for name, speed in speeds.items():
        for n in range(8):
            film(Path(f"videos/{name}/{n}.y4m"), [speed, n], speed, 30)

    result = package.run("tiny.yaml", BOTH_STREAMS | {"flow.method": "tvl1"})

    model = package.load_model(result["model"])
    for fps in (20, 30, 60):
        for name, speed in speeds.items():
            prediction = model.predict(film(Path("fresh.y4m"), fps, speed, fps))
            assert prediction["streams"]["flow"][0]["label"] == name, fps


def test_frame_folders_are_videos_and_one_bad_file_stops_nothing(twostream, project):
    for number, name in enumerate(("blue", "green")):
        for n in range(5):
            (folder := Path(f"videos/{name}/take {n}")).mkdir(parents=True)
            for t, frame in enumerate(sliding([number, n], 1), 8):
                cv2.imwrite(f"{folder}/img_{t}.png", np.uint8(frame[..., None] * np.eye(3)[number]))
    write_colours(Path("videos"), {"red": 5})
    Path("videos/red/broken.mp4").write_text("not a video")

    assert twostream("check", "tiny.yaml").status == 0
    result = package.run("tiny.yaml")

    assert [each["video"] for each in result["failed"]] == ["red/broken.mp4"]
    assert result["top1"]["rgb"] == 1
    predictions = twostream("predict", result["model"], "videos/blue", "--json").json
    assert [each["top"][0]["label"] for each in predictions] == ["blue"] * 5
    shown = twostream("flow", "videos/blue/take 0", "--method", "dis", "--json").json
    assert (shown["fields"], Path(shown["out"]).name) == (5, "take 0-flow.mp4")
    ended = twostream("flow", "videos/blue")
    assert ended.status == 2 and "is a folder" in ended.stderr


def test_spans_of_a_recording_have_their_own_labels_and_stay_together(project):
    rows, steps = ["video,start,end,label\n"], {"left": -1, "right": 1}
    for n in range(10):
        order = np.random.default_rng(n).permutation([*steps, *steps])
        seconds = [sliding([n, at], steps[name], frames=10) for at, name in enumerate(order)]
        write_clip(Path(f"videos/{n}.y4m"), np.concatenate(seconds))
        rows += [f"{n}.y4m,{at},{at + 1},{name}\n" for at, name in enumerate(order)]
    Path("events.csv").write_text("".join([*rows, "0.y4m,7,8,left\n"]))

    result = package.run("tiny.yaml", BOTH_STREAMS | {"data.splits": "events.csv"})

    recordings = {span.partition("@")[0] for span in scored(result)}
    assert result["videos"] == 4 * len(recordings) == 8
    assert result["top1"]["flow"] == 1
    assert [each["video"] for each in result["failed"]] == ["0.y4m@7-8"]


@pytest.mark.parametrize(
    "listed",
    [
        ["red/red0.y4m,red,train", "blue/blue0.y4m,blue,train"],
        ["red/red0.y4m,red,train", "blue/gone.y4m,blue,train", "blue/blue0.y4m,blue,test"],
        ["red/red0.y4m,red,train", "red/red1.y4m,red,test"],
    ],
    ids=["nothing to test", "a class with nothing to train on", "one class"],
)
def test_check_refuses_what_run_refuses(twostream, project, listed):
    write_colours(Path("videos"), {"red": 2, "blue": 2})
    Path("list.csv").write_text("\n".join(["path,label,split", *listed]))

    checked, ran = (
        twostream(each, "tiny.yaml", "data.splits=list.csv") for each in ("check", "run")
    )

    assert checked.status == ran.status == 2
    assert checked.stderr.splitlines()[-1] == ran.stderr.splitlines()[-1]


def test_predictions_are_written_as_csv_or_parquet(twostream, finished):
    write_clip(Path("new/a, b.y4m"), sliding(1), COLOURS["blue"])
    write_clip(Path("new/c.y4m"), sliding(2), COLOURS["red"])

    printed = twostream("predict", finished["model"], "new", "--out", "out.csv", "--json").json
    assert twostream("predict", finished["model"], "new", "--out", "out.parquet").status == 0

    with Path("out.csv").open() as file:
        tables = list(csv.DictReader(file)), pq.read_table("out.parquet").to_pylist()
    probabilities = [each["top"][0]["probability"] for each in printed]
    for rows in tables:
        assert [(row["video"], row["label"], float(row["probability"])) for row in rows] == [
            ("new/a, b.y4m", "blue", probabilities[0]),
            ("new/c.y4m", "red", probabilities[1]),
        ]
    assert twostream("predict", finished["model"], "new", "--out", "out.txt").status == 2


def test_one_training_clip_a_class_still_gives_a_model_that_is_sure(project):
    """Nothing can be cross-validated, which must not be taken for a model that knows nothing."""
    for number, (name, colour) in enumerate(COLOURS.items()):
        for n in range(2):
            write_clip(Path(f"videos/{name}/{n}.y4m"), sliding([number, n], 1), colour)

    result = package.run("tiny.yaml", BOTH_STREAMS | {"model.fusion": None, "train.l2": [1]})

    assert (result["fusion"], result["flow_verdict"]) == ("mean", None)
    best = package.load_model(result["model"]).predict("videos/red/0.y4m")["streams"]["rgb"][0]
    assert best["label"] == "red" and best["probability"] > 0.6
