"""Videos are known by their content, and work by all that it depends on and nothing else."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import yaml

import twostream as package
from twostream.job.job import Job
from twostream.recipes.loading import load_recipe
from twostream.recipes.recipe import Recipe
from twostream.stages.extract import extract
from twostream.stages.train.plan import plan_model
from twostream.stages.train.tasks import Trained, joint_task, stream_task

from .projects import (
    BOTH_STREAMS,
    passed_samples,
    scored,
    steps,
    stored_shards,
    write_clip,
    write_colours,
)


def test_a_black_twin_of_the_videos_gets_results_of_its_own(finished):
    rng = np.random.default_rng(0)
    for video in Path("videos").glob("*/*"):
        twin = write_clip(Path("twin", *video.parts[1:]), rng.integers(0, 16, (6, 32, 32)))
        shutil.copystat(video, twin)
        assert twin.stat().st_size == video.stat().st_size

    result = package.run("tiny.yaml", {"data.videos": "twin"})

    assert (finished["top1"]["rgb"], result["top1"]["rgb"]) == (1, 0.5)
    assert all(result[key] != finished[key] for key in ("model", "report", "run_id"))
    assert package.run("tiny.yaml") == finished


def test_a_copy_of_the_videos_is_no_new_work(finished):
    shutil.copytree("videos", "copy", copy_function=shutil.copyfile)
    shards = stored_shards()

    assert package.run("tiny.yaml", {"data.videos": "copy"}) == finished
    assert stored_shards() == shards


def test_a_clip_moved_to_another_class_is_relabelled_and_a_deleted_one_is_pruned(
    twostream, finished
):
    video = next(video for video, label in scored(finished).items() if label == "red")
    moved = video.replace("red/", "blue/")
    Path("videos", video).rename(Path("videos", moved))
    shards, passes = stored_shards(), passed_samples()

    result = package.run("tiny.yaml")

    assert (stored_shards(), passed_samples()) == (shards, passes)
    assert scored(result).keys() == scored(finished).keys() - {video} | {moved}
    assert (scored(result)[moved], result["top1"]["rgb"]) == ("blue", 0.75)
    store = package.extract("tiny.yaml")["store"]
    labels = {item["video"]: item["label"] for item in package.StoreDataset(store, fields=0)}
    assert (len(labels), labels[moved], video in labels) == (20, 0, False)
    assert twostream("prune", store, "--json").json["videos"] == 0

    Path("videos", moved).unlink()
    package.extract("tiny.yaml")
    pruned = twostream("prune", store, "--json").json
    assert pruned["videos"] == 1 and pruned["bytes"] > 0
    assert package.extract("tiny.yaml")["reused"] == 19


def test_a_moved_project_keeps_everything(twostream, finished, monkeypatch):
    from mlflow import MlflowClient

    write_colours(Path("videos"), {"red": 14, "blue": 14})  # Only the saved split knows of this.
    before, shards, old = package.run("tiny.yaml"), stored_shards(), Path.cwd()
    assert scored(finished).keys() < scored(before).keys()
    monkeypatch.chdir(new := old.rename(old.with_name("moved")))

    after = package.run("tiny.yaml")

    assert after == json.loads(json.dumps(before).replace(str(old), str(new)))
    assert stored_shards() == shards
    (prediction,) = twostream("predict", "models:/tiny/2", "videos/red/red0.y4m", "--json").json
    assert prediction["top"][0]["label"] == "red"
    artifacts = MlflowClient(after["tracking_uri"]).list_artifacts(after["run_id"])
    assert "report.html" in [each.path for each in artifacts]
    assert package.run("tiny.yaml", {"seed": 1})["model"].startswith(str(new))
    assert not old.exists()
    for kind in ("initial", "training", "passes", "models", "evaluations"):
        for file in filter(Path.is_file, Path("twostream-work/output", kind).rglob("*")):
            assert os.fsencode(new.parent) not in file.read_bytes(), file


def test_two_datasets_with_the_same_names_share_a_store(finished):
    store = package.extract("tiny.yaml")["store"]
    other = write_colours(Path("other"), {"red": 10, "blue": 10}, seed=1)
    for red, blue in zip(sorted(other.glob("red/*")), sorted(other.glob("blue/*")), strict=True):
        contents = red.read_bytes(), blue.read_bytes()
        blue.write_bytes(contents[0])
        red.write_bytes(contents[1])

    swapped = package.run("tiny.yaml", {"data.videos": other, "store": store})
    again = package.run("tiny.yaml", {"store": store, "evaluate.positions": 2})

    for result, label in ((swapped, "blue"), (again, "red")):
        prediction = package.load_model(result["model"]).predict("videos/red/red0.y4m")
        assert (prediction["top"][0]["label"], result["top1"]["rgb"]) == (label, 1)


def test_a_renamed_run_has_its_own_title_and_trains_nothing(finished):
    result = package.run("tiny.yaml", {"name": "second thoughts"})

    assert "<title>second thoughts" in Path(result["report"]).read_text()
    assert "<title>tiny" in Path(finished["report"]).read_text()
    assert result["model"] == finished["model"]


def test_the_identities_of_finished_work_stay_as_they_are(project):
    """A change here makes every user compute that kind of step again, and all that follow it.

    Change a hash only along with its `StepKind.version` or its flow method's, because the same
    inputs now give another result, and say so in the changelog. A new setting must change none.
    """
    write_colours(Path("videos"), {"red": 5, "blue": 5})
    package.run("tiny.yaml", BOTH_STREAMS)
    kinds = ("initial", "passes", "training", "sweeps", "models", "evaluations")
    found = {kind: steps(kind) - {"backbones"} for kind in kinds}
    learning = {"train.layers": "all", "train.optimiser": "adamw", "model.fusion": "gated"}
    job = Job(load_recipe("tiny.yaml", BOTH_STREAMS | learning), tracked=False)
    plan, data = plan_model(job), extract(job)
    tasks = {name: stream_task(job, plan, name, [data])[1] for name in ("rgb", "flow")}
    tasks["fused"] = joint_task(job, Trained(plan, data, tasks))[1]
    found["learning"] = {task.folder.name for task in tasks.values()}

    assert found == {
        "initial": {"a03451ea61ed91e8"},
        "passes": {"2dc553c9405c45e1", "d71bec54ceeba625"},
        "training": {"rgb-e5a5d2d5a601d8b4", "flow-4ea0e07903fbc866"},
        "sweeps": {"9e4d1704ee135be9"},
        "models": {"de59036d7e73eadc"},
        "evaluations": {"cf5d13ac77cb0c0d"},
        "learning": {"rgb-ef049b4f7aaa43ac", "flow-3fe3672ce4d7c983", "fused-668822121c3d4324"},
    }


def test_the_defaults_stay_as_they_are():
    """Identities leave defaults out, so after a change of one, old results would pass for new.

    To change a default, also raise the version of each kind of step that reads it.
    """
    pinned = yaml.safe_load(Path(__file__).with_name("defaults.yaml").read_text())
    now = Recipe().flat()
    assert {key: now[key] for key in pinned} == pinned
