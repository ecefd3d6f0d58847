"""Clips that have a colour, which only RGB sees, and a direction, which only flow sees."""

import csv
import json
from contextlib import chdir
from itertools import product
from pathlib import Path

import onnxruntime
import pytest

import twostream as package
from twostream.sampling.snippets import read_snippets, values

from .projects import COLOURS, FLOW, sliding, write_clip, write_recipe

DIRECTIONS = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}
KINDS = list(product(COLOURS, DIRECTIONS))


def film(path, seed, colour, direction):
    return write_clip(path, sliding(seed, *DIRECTIONS[direction]), COLOURS[colour])


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("labels")):
        rows = ["path,labels,split\n"]
        for n, kind in enumerate(KINDS * 8):
            film(Path(f"videos/{n}.y4m"), n, *kind)
            rows.append(f"{n}.y4m,{';'.join(kind)},{'train' if n < 6 * len(KINDS) else 'test'}\n")
        Path("list.csv").write_text("".join(rows))
        write_recipe(Path())
        settings = {"data.splits": "list.csv", "model.flow": FLOW, "model.width": 16}
        return package.run("tiny.yaml", settings | {"sweep.trials": 5})


def test_only_the_fusion_knows_both_labels(result):
    assert result["map"]["fused"] >= 0.98 and result["macro_f1"]["fused"] >= 0.95
    assert 0.5 < result["map"]["rgb"] < 0.8 and 0.6 < result["map"]["flow"] < 0.9
    report = Path(result["report"]).read_text()
    assert "Average precision by class" in report and "Confusion" not in report
    assert all(name in report for name in ("late", "concat", "cross_attention", "gated"))


def test_predict_names_every_label_that_is_present(twostream, result, tmp_path):
    files = [film(tmp_path / f"{n}.y4m", 1000 + n, *kind) for n, kind in enumerate(KINDS)]

    ended = twostream("predict", result["model"], *files, "--out", tmp_path / "out.csv")

    assert ended.status == 0
    with (tmp_path / "out.csv").open() as table:
        found = {(row["video"], row["label"]) for row in csv.DictReader(table)}
    assert found == {
        (str(f), label) for f, kind in zip(files, KINDS, strict=True) for label in kind
    }


def test_onnx_gives_each_labels_probability_and_threshold(twostream, result, tmp_path):
    assert twostream("export", result["model"], "--out", tmp_path / "m.onnx").status == 0
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    about = session.get_modelmeta().custom_metadata_map
    classes, thresholds = (json.loads(about[key]) for key in ("classes", "thresholds"))
    model, video = package.load_model(result["model"]), film(tmp_path / "a.y4m", 999, "red", "up")

    inputs = values(read_snippets(model.clip(video), model.card.model.inputs, model.views), "cpu")
    (row,) = session.run(["probabilities"], {k: v.numpy() for k, v in inputs.items()})[0]

    expected = {each["label"]: each["probability"] for each in model.predict(video, 7)["top"]}
    assert dict(zip(classes, row, strict=True)) == pytest.approx(expected, abs=1e-3)
    assert {c for c, p, cut in zip(classes, row, thresholds, strict=True) if p >= cut} == {
        "red",
        "up",
    }
