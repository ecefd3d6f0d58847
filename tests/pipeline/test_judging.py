"""`unknown`, `audit` and `compare`, on red and blue clips."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import twostream as package
from twostream.inference.score_files import read_scores
from twostream.recipes.loading import load_recipe, shipped_recipes
from twostream.stages.audit import with_frozen_streams
from twostream.storage import locate

from .projects import (
    BOTH_STREAMS,
    COLOURS,
    SIDE,
    passed_samples,
    scored,
    sliding,
    steps,
    write_clip,
)

OLD_MODEL = Path(__file__).parents[1] / "formats/2"


def write_list(tested, relabel=None, name="list.csv"):
    """Of the clips in videos/, with some labels replaced. Returns the overrides that use it."""
    rows = ["path,label,split"]
    for file in sorted(Path("videos").glob("*/*")):
        video = f"{file.parent.name}/{file.name}"
        label = (relabel or {}).get(video, file.parent.name)
        rows.append(f"{video},{label},{'test' if video in tested else 'train'}")
    Path(name).write_text("\n".join(rows))
    return {"data.splits": name}


def numbered(*numbers):
    return {f"{name}/{name}{n}.y4m" for name in ("red", "blue") for n in numbers}


def test_what_is_unlike_the_training_clips_is_unknown(finished):
    model, rng = package.load_model(finished["model"]), np.random.default_rng(0)
    strangers = [
        write_clip(Path("black.y4m"), np.full((6, SIDE, SIDE), 16)),
        write_clip(Path("noise.y4m"), rng.integers(256, size=(6, SIDE, SIDE))),
        write_clip(Path("green.y4m"), sliding(1, 1), COLOURS["green"]),
    ]
    assert [model.predict(video)["unknown"] for video in strangers] == [True] * 3
    assert all(window["unknown"] for window in model.timeline(strangers[0], 0.3))
    alike = [write_clip(Path(f"{n}.y4m"), sliding(n, 1), COLOURS["red"]) for n in range(20)]
    assert sum(model.predict(video)["unknown"] for video in alike) <= 4


def test_evaluation_and_predict_agree_on_unknown(finished):
    write_clip(Path("videos/red/green.y4m"), sliding(1, 1), COLOURS["green"])
    lists = write_list({*scored(finished), "red/green.y4m"})
    own = package.run("tiny.yaml", lists)
    again = package.evaluate("tiny.yaml", lists | {"evaluate.model": own["model"]})

    cached, computed = (read_scores(locate(f"{r['scores']}/rgb.parquet")) for r in (own, again))
    np.testing.assert_allclose(cached.novelty, computed.novelty, atol=1e-3)
    model = package.load_model(own["model"])
    unknown = {video: model.predict(f"videos/{video}")["unknown"] for video in cached.videos}
    assert list(unknown.values()) == (cached.novelty > 1).tolist()
    assert unknown["red/green.y4m"] and not all(unknown.values())


@pytest.mark.slow
def test_a_refitted_end_to_end_model_has_unknown_too(finished):
    learning = {"train.layers": "all", "train.optimiser": "adamw", "train.epochs": 2}
    joint = {"model.fusion": "gated", "model.end_to_end": True, "train.refit": True}
    result = package.run("tiny.yaml", BOTH_STREAMS | learning | joint)

    model = package.load_model(result["model"])
    scores = read_scores(locate(f"{result['scores']}/fused.parquet"))
    unknown = [model.predict(f"videos/{video}")["unknown"] for video in scores.videos]
    assert unknown == (scores.novelty > 1).tolist() and not all(unknown)
    assert len(model.familiar.references) == 20 - len(unknown)
    assert model.predict(write_clip(Path("black.y4m"), np.full((6, SIDE, SIDE), 16)))["unknown"]


def test_a_model_without_training_features_knows_everything():
    model = package.load_model(OLD_MODEL / "model")
    assert model.predict(OLD_MODEL / "right.mp4")["unknown"] is False


def test_a_model_that_lost_its_training_features_is_refused(finished):
    Path(finished["model"], "references.safetensors").unlink()
    with pytest.raises(package.InputError, match="missing, damaged"):
        package.load_model(finished["model"])


def test_audit_finds_wrong_labels_and_lists_those_of_test_apart(twostream, finished):
    wrong = {"red/red0.y4m": "blue", "blue/blue3.y4m": "red"}
    write_list(numbered(8, 9), wrong | {"red/red9.y4m": "blue"})
    before = passed_samples(), steps("training")

    found = twostream("audit", "tiny.yaml", "data.splits=list.csv", "--json").json

    rows = {(each["video"], each["label"], each["suggested"]) for each in found["suspects"][:2]}
    assert rows == {("red/red0.y4m", "blue", "red"), ("blue/blue3.y4m", "red", "blue")}
    assert [each["video"] for each in found["test_suspects"]] == ["red/red9.y4m"]
    assert (passed_samples(), steps("training")) == before
    assert "red/red9.y4m" in twostream("audit", "tiny.yaml", "data.splits=list.csv").stdout
    mended = package.audit("tiny.yaml", write_list(numbered(8, 9), wrong))
    assert (mended["suspects"], mended["test_suspects"]) == (found["suspects"], [])


def test_audit_suggests_all_labels_of_a_sample_that_has_several(finished):
    labels = {video: "red;warm" for video in numbered(*range(1, 10)) if "red" in video}
    found = package.audit("tiny.yaml", write_list(numbered(8, 9), labels))
    assert [(s["video"], s["suggested"]) for s in found["suspects"]] == [
        ("red/red0.y4m", "red;warm")
    ]


def test_audit_lists_a_brightened_copy_and_does_not_judge_a_lone_class(finished, monkeypatch):
    monkeypatch.setattr("twostream.stages.duplicates._BLOCK", 7)  # It lies in a later block.
    write_clip(Path("videos/red/copy.y4m"), sliding([0, 0, 2], 1) + 2, COLOURS["red"])
    lists = write_list({*numbered(8, 9), "red/copy.y4m"}, {"blue/blue0.y4m": "navy"})

    found = package.audit("tiny.yaml", lists)

    assert [(d["video"], d["like"]) for d in found["duplicates"]] == [
        ("red/copy.y4m", "red/red2.y4m")
    ]
    assert found["suspects"] == [] and "blue/blue0.y4m, were not judged" in found["notes"][0]


@pytest.mark.parametrize("name", shipped_recipes())
def test_every_recipe_is_audited_frozen_or_refused(name):
    recipe = load_recipe(name)
    if recipe.data.events:
        with pytest.raises(package.InputError, match="twostream audit clips"):
            with_frozen_streams(recipe)
        return
    frozen, notes = with_frozen_streams(recipe)
    assert all(map(frozen.is_frozen, frozen.model.streams)) and frozen.search_space()
    assert len(notes) == sum(not recipe.is_frozen(stream) for stream in recipe.model.streams)


def test_compare_keeps_to_videos_that_neither_model_trained_on(twostream, finished):
    first = package.run("tiny.yaml", write_list(numbered(5, 6, 7, 8)))["model"]
    swapped = {video: "red" if "blue" in video else "blue" for video in numbered(*range(6))}
    lists = write_list(numbered(6, 7, 8, 9), swapped, "swapped.csv")
    second = shutil.copytree(package.run("tiny.yaml", lists)["model"], "copy")
    before = passed_samples()

    found = twostream("compare", first, second, "--json").json

    assert (found["videos"], found["trained_on"], passed_samples()) == (6, 2, before)
    assert [each["metrics"]["top1"] for each in found["models"]] == [1, 0]
    assert found["models"][1]["difference"] == {
        "mean": -1,
        "low": -1,
        "high": -1,
        "verdict": "worse",
    }
    assert {each["video"] for each in found["changed"]} == numbered(6, 7, 8)
    assert all(each["answers"][0] == each["label"] for each in found["changed"])
    assert "-1.000 (95% interval" in twostream("compare", first, second).stdout


def test_compare_takes_other_classes_and_another_frame_size(twostream, finished):
    for n in range(4):
        write_clip(Path(f"videos/green/green{n}.y4m"), sliding(n, 1), COLOURS["green"])
    lists = write_list({*scored(finished), "green/green0.y4m"})
    other = package.train("tiny.yaml", lists | {"data.short_side": 24})["model"]
    shutil.rmtree("twostream-work/output/origins")
    assert "add data.videos=" in twostream("compare", finished["model"], other).stderr

    words = "data.videos=videos", "data.splits=list.csv", "--json"
    found = twostream("compare", finished["model"], other, *words).json

    assert (found["videos"], found["classes"], found["changed"]) == (4, ["blue", "red"], [])
    assert [each["metrics"]["top1"] for each in found["models"]] == [1, 1]
    assert found["models"][1]["difference"]["verdict"] == "too few groups"


def test_compare_refuses_models_that_trained_on_each_others_test_videos(twostream, finished):
    tested = sorted(numbered(*range(10)) - scored(finished).keys())
    other = package.train("tiny.yaml", write_list({tested[0], tested[-1]}))["model"]
    ended = twostream("compare", finished["model"], other)
    assert ended.status == 2 and "is fair to all of the models" in ended.stderr


def test_compare_gives_a_model_of_events_the_scores_of_its_run(twostream, found, tmp_path):
    work = shutil.copytree(found["folder"], tmp_path / "copy")
    model = found["model"].replace(str(found["folder"]), str(work))
    deaf = shutil.copytree(model, tmp_path / "deaf")
    card = json.loads((deaf / "model.json").read_text())
    card["events"]["threshold"] = 1 - 1e-12
    (deaf / "model.json").write_text(json.dumps(card))

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(work)
        compared = package.compare([model, deaf])

    own, other = (each["metrics"]["f1_50"] for each in compared["models"])
    assert own == pytest.approx(found["f1_50"]["fused"]) and other < own
    assert compared["videos"] == found["videos"] == len(compared["changed"])
    assert "cannot be compared" in twostream("compare", model, OLD_MODEL / "model").stderr
