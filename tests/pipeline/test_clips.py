"""The `clips` recipe, on a small random X-CLIP."""

import json
import math
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import twostream as package
from models.video_models import LENGTH, SIZE, save_video_model

from .projects import (
    passed_samples,
    scored,
    sliding,
    steps,
    stored_shards,
    write_clip,
    write_colours,
)

DIRECTIONS = {"left": -1, "right": 1}
CLIPS = {
    "data.videos": "videos",
    "data.short_side": None,
    "model.rgb.backbone": "transformers:./xclip",
    "model.flow.backbone": "transformers:./xclip",
    "model.flow.size": SIZE,
    "model.flow.length": LENGTH,
    "train.precision": "float32",
    "train.cpus_per_worker": 1,
    "sweep.trials": 2,
}


def arguments(settings=()):
    values = CLIPS | dict(settings)
    return ["clips", *(f"{k}={'null' if v is None else v}" for k, v in values.items())]


def film(numbers):
    """Only flow tells these classes apart."""
    for name, step in DIRECTIONS.items():
        for n in numbers:
            frames = np.roll(sliding([step + 1, n], step, frames=12), n, axis=2)
            write_clip(Path(f"videos/{name}/{name}{n}.y4m"), frames)


@pytest.fixture(scope="module")
def _original(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("clips")):
        save_video_model("xclip", "xclip")
        film(range(10))
        return folder, package.run("clips", CLIPS)


@pytest.fixture
def first(_original, tmp_path, monkeypatch):
    """The result on 20 clips, in a copy of its project folder."""
    monkeypatch.chdir(shutil.copytree(_original[0], tmp_path / "project"))
    return package.run("clips", CLIPS)


def test_twenty_clips_are_cross_validated_and_flow_is_found_worth_it(first):
    assert (first["videos"], first["top1"]["fused"]) == (4, 1)
    assert first["flow_verdict"].startswith("Flow was worth its cost: on 16 held-out")
    assert first["flow_verdict"] in Path(first["report"]).read_text()
    (scores,) = Path("twostream-work/output/sweeps").glob("*/validation")
    held_out = scored({"scores": scores})
    assert len(held_out) == 16 and not held_out.keys() & scored(first).keys()
    assert passed_samples() == 2 * 20


def test_a_finished_run_imports_nothing_heavy(first):
    program = (
        "import sys; from twostream.cli import main; main(sys.argv[1:]); heavy = "
        "{'ray', 'torch', 'mlflow'}; sys.exit(' '.join(heavy & set(sys.modules)) or 0)"
    )
    command = [sys.executable, "-c", program, "run", *arguments(), "--json"]
    assert json.loads(subprocess.check_output(command)) == first


def test_only_new_clips_pass_through_the_backbone(first):
    Path("videos/left/left0.y4m").rename("videos/right/left0.y4m")
    relabelled = package.run("clips", CLIPS | {"data.split_seed": 1})
    assert relabelled["model"] != first["model"] and scored(relabelled) != scored(first)
    assert passed_samples() == 2 * 20

    film(range(10, 12))
    package.run("clips", CLIPS)
    assert passed_samples() == 2 * 24


def test_frozen_weights_are_on_the_disk_once(_original, monkeypatch):
    monkeypatch.chdir(_original[0])
    alone = package.run("clips", CLIPS | {"model.flow": None})

    assert (alone["top1"]["flow"], alone["flow_verdict"], passed_samples()) == (None, None, 2 * 20)
    work = Path("twostream-work")
    files = [*work.rglob("frozen-*.safetensors"), *work.glob("output/initial/backbones/*")]
    assert len(files) == 5  # the original, two models, and MLflow's copy of each
    assert len({file.stat().st_ino for file in files}) == 1


def test_the_model_is_whole_without_the_backbones_folder(first):
    rows = pq.read_table(f"{first['scores']}/fused.parquet").to_pylist()
    shutil.copytree(first["model"], "model")
    shutil.rmtree("xclip")
    shutil.rmtree("twostream-work")

    model = package.load_model("model")

    for row in rows:
        best = model.predict(f"videos/{row['video']}")["top"][0]
        expected = math.exp(row[f"score:{row['label']}"])
        assert best == {"label": row["label"], "probability": pytest.approx(expected, abs=1e-3)}


@pytest.mark.parametrize("clips", [2, 3])
def test_a_class_may_have_very_few_clips(first, clips):
    shutil.rmtree("videos")
    shutil.rmtree("twostream-work/output/splits")
    film(range(clips))

    result = package.run("clips", CLIPS)

    assert sorted(scored(result).values()) == ["left", "right"]
    assert result["top1"]["flow"] == 1


def test_flow_that_adds_nothing_is_said_to(first):
    shutil.rmtree("videos")
    write_colours(Path("videos"), {"red": 6, "blue": 6})

    result = package.run("clips", CLIPS)

    assert result["top1"]["fused"] == 1
    assert result["flow_verdict"].startswith("Flow was not worth its cost")
    assert "model.flow=null" in result["flow_verdict"]


def test_an_attentive_head_learns_from_tokens_within_their_bound(twostream, first):
    attentive = {"model.flow.head": "attentive", "train.flow.optimiser": "adamw"}
    passes = steps("passes")

    ended = twostream("run", *arguments(attentive | {"train.token_gb": 1e-6}))
    assert ended.status == 2 and "lower model.flow.tokens" in ended.stderr
    result = package.run("clips", CLIPS | attentive | {"train.flow.epochs": 100})

    assert result["top1"]["flow"] == 1 and len(steps("passes") - passes) == 1
    prediction = package.load_model(result["model"]).predict("videos/left/left0.y4m")
    assert prediction["streams"]["flow"][0]["label"] == "left"


@pytest.mark.parametrize(
    ("backbone", "cause"),
    [
        ("transformers:./xclipp", "xclipp"),
        ("torchvision:r2plus1d18", "did you mean 'r2plus1d_18'"),
        ("transformers:./text", "it is a bert model, not a video model"),
    ],
)
def test_a_wrong_model_is_refused_before_any_extraction(twostream, project, backbone, cause):
    film(range(3))
    Path("text").mkdir()
    Path("text/config.json").write_text('{"model_type": "bert"}')

    ended = twostream("run", *arguments({"model.rgb.backbone": backbone}), "model.flow=null")

    assert ended.status == 2 and cause in ended.stderr
    assert not stored_shards()
