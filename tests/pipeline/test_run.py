"""The whole job, from video files to a report."""

import csv
import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import yaml

import twostream as package
from twostream.inference.score_files import read_scores
from twostream.models.card import read_card
from twostream.storage import locate

from .conftest import TWO_WORKERS


def files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def test_fusion_beats_both_streams_on_the_squares(result):
    top1 = result["top1"]
    assert 0.3 < top1["rgb"] < 0.75 and 0.6 < top1["flow"] < 0.97  # about 0.5 and 0.83, of 30
    assert top1["fused"] >= 29 / 30


def test_each_usable_test_video_is_scored_once_and_the_broken_one_is_counted(experiment, result):
    table = pq.read_table(f"{result['scores']}/fused.parquet").to_pylist()
    expected = {path: label for path, label, part in experiment.rows if part == "test"}
    del expected["up/broken.avi"]
    assert sorted((row["video"], row["label"]) for row in table) == sorted(expected.items())
    assert (result["videos"], result["unusable_test_videos"]) == (30, 1)
    assert [each["video"] for each in result["failed"]] == ["up/broken.avi"]


def test_a_second_run_writes_nothing_and_starts_nothing(experiment, result):
    before = files(experiment.folder)
    program = (
        "import sys; from twostream.cli import main; main(sys.argv[1:]);"
        "sys.exit(' '.join({'ray', 'torch', 'mlflow', 'numba'} & set(sys.modules)) or 0)"
    )
    command = [sys.executable, "-c", program, "run", experiment.folder / "small.yaml", "--json"]
    assert json.loads(subprocess.check_output(command)) == result
    assert files(experiment.folder) == before


def test_each_stage_has_its_result(experiment, result):
    extracted = experiment("extract").json
    assert [extracted[key] for key in ("videos", "computed", "reused")] == [210, 0, 210]
    trained = experiment("train").json
    assert trained["run_id"] == result["run_id"]
    video = next(path for path, label, _ in experiment.rows if label == "left")
    prediction = package.load_model(trained["model"]).predict(experiment.folder / "videos" / video)
    assert prediction["top"][0]["label"] == "left"
    swept = experiment("sweep").json
    assert (swept["model"], swept["trials"]) == (result["model"], 5)
    assert swept["best"]["fusion"] == read_card(locate(result["model"])).model.fusion
    assert "The best of each fusion" in Path(swept["report"]).read_text()


def test_mlflow_has_a_parent_with_a_child_for_each_stage_and_trial(experiment, result):
    client, runs = experiment.runs()
    parent = client.get_run(result["run_id"])

    def children(of):
        return {
            r.info.run_name: r
            for r in runs
            if r.data.tags.get("mlflow.parentRunId") == of.info.run_id
        }

    stages = children(parent)
    assert {"extract", "train rgb", "train flow", "sweep", "evaluate"} <= set(stages)
    trials = children(stages["sweep"])
    fusions = Counter(
        run.data.params["model.fusion"] for name, run in trials.items() if "trial" in name
    )
    assert fusions == dict.fromkeys(("late", "concat", "cross_attention", "weighted", "gated"), 1)
    assert {"rgb-alone", "flow-alone", "average"} < set(trials)
    weighted = trials["trial-003 weighted"]
    assert 0 < weighted.data.metrics["weight/rgb"] < 1
    lasted_ms = weighted.info.end_time - weighted.info.start_time
    assert lasted_ms >= 1000 * weighted.data.metrics["seconds"] - 1
    assert {run.info.status for run in (parent, *stages.values(), *trials.values())} == {"FINISHED"}

    curve = client.get_metric_history(stages["train flow"].info.run_id, "train/loss")
    assert [point.step for point in curve] == list(range(1, 9))
    assert stages["train flow"].data.metrics["samples_per_second"] > 0
    assert parent.data.metrics["test/fused/top1"] == result["top1"]["fused"]
    assert parent.data.params["model.flow.backbone"] == "test_resnet"
    assert parent.data.tags["twostream.version"] == package.__version__
    assert parent.inputs.dataset_inputs[0].dataset.digest == parent.data.tags["data"]
    saved = Path(client.download_artifacts(parent.info.run_id, ""))
    assert yaml.safe_load((saved / "recipe.yaml").read_text())["train"]["flow"]["epochs"] == 8
    assert (saved / "figures/confusion.png").read_bytes().startswith(b"\x89PNG")


def test_class_names_stay_text_in_the_report_and_its_tables(result):
    report = Path(result["report"])
    assert "&lt;b&gt;x&lt;/b&gt;" in report.read_text() and "<b>x" not in report.read_text()
    with (report.parent / "tables/classes.csv").open(encoding="utf-8-sig") as file:
        assert "'=1+1" in [row[0] for row in csv.reader(file)]


def test_nothing_listens_beyond_loopback(experiment, result):
    """Sampled all through a two-worker training, which also shows what a changed key retrains."""
    import threading

    import psutil

    addresses, done = set(), threading.Event()

    def watch():
        while not done.wait(0.3):
            family = {
                os.getpid(),
                *(child.pid for child in psutil.Process().children(recursive=True)),
            }
            sockets = psutil.net_connections("tcp")
            addresses.update(
                s.laddr.ip for s in sockets if s.pid in family and s.status == "LISTEN"
            )

    before = files(experiment.folder / "output/training")
    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        sibling = experiment("train", *TWO_WORKERS, "train.flow.lr=0.001").json
    finally:
        done.set()
        watcher.join()
    assert addresses and addresses <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}

    after = files(experiment.folder / "output/training")
    assert before.items() < after.items()
    assert {path.parent.name.partition("-")[0] for path in after.keys() - before.keys()} == {"flow"}
    assert sibling["run_id"] != result["run_id"]


def test_test_labels_have_no_say_in_what_a_sweep_chooses(experiment, result, tmp_path):
    chosen = experiment("sweep").json["best"]
    lines = [
        f"{path},{'up' if part == 'test' else label},{part}\n"
        for path, label, part in experiment.rows
    ]
    (tmp_path / "list.csv").write_text("".join(["path,label,split\n", *lines]))
    # With the streams but not the sweep, so that the trials are really run again.
    for kept in ("training", "initial"):
        (tmp_path / kept).symlink_to(experiment.folder / "output" / kept)
    again = experiment("sweep", f"data.splits={tmp_path}/list.csv", f"output={tmp_path}").json
    assert again["best"] == chosen and again["model"].startswith(str(tmp_path))


def test_a_saved_model_is_refused_on_groups_that_it_trained_on(experiment, result, tmp_path):
    swap = {"train": "test", "test": "train"}
    lines = [f"{path},{label},{swap[part]}\n" for path, label, part in experiment.rows]
    (tmp_path / "list.csv").write_text("".join(["path,label,split\n", *lines]))
    ended = experiment(
        "evaluate", f"data.splits={tmp_path}/list.csv", f"evaluate.model={result['model']}"
    )
    assert ended.status == 2 and "trained on 180 of this split's test groups" in ended.stderr


def test_probes_break_the_stream_that_they_aim_at(experiment, result):
    probes = "evaluate.probes=[shuffled_fields, shuffled_frames, recoloured]"
    probed = experiment("evaluate", probes, f"evaluate.model={result['model']}").json
    assert probed["top1"] == result["top1"] and len(probed["probes"]) == 3

    def top1(name, directions):
        """On the classes that the stream can know; on the others it only guesses."""
        scores = read_scores(locate(f"{probed['scores']}/{name}.parquet"))
        is_direction = np.isin(scores.label_names(), ["left", "right", "up", "down"])
        return scores.hits()[is_direction == directions].mean()

    # A square's motion is the same in every field, so their order means nothing.
    assert min(top1(name, directions=True) for name in ("flow", "shuffled_fields-flow")) >= 0.9
    assert top1("shuffled_frames-flow", directions=True) < 0.7
    assert top1("recoloured-flow", directions=True) >= 0.7
    assert top1("recoloured-rgb", directions=False) < top1("rgb", directions=False) - 0.15


def test_too_many_bad_videos_and_a_wrong_backbone_stop_the_job(experiment, result):
    ended = experiment("extract", "data.max_bad_fraction=0")
    assert ended.status == 2 and "'up/broken.avi'" in ended.stderr
    ended = experiment("run", "model.rgb.backbone=resnet81")
    assert ended.status == 2 and "did you mean 'resnet" in ended.stderr


def test_refit_trains_the_winner_again_with_the_validation_videos(experiment, result):
    before = set((experiment.folder / "output/training").iterdir())
    refitted = experiment("run", "train.refit=true", "model.fusion=gated", "sweep.trials=1").json
    new = set((experiment.folder / "output/training").iterdir()) - before
    histories = [json.loads((folder / "history.json").read_text()) for folder in new]
    assert len(histories) == 2 and not any("val/top1" in history[0] for history in histories)
    assert refitted["fusion"] == "gated" and refitted["top1"]["fused"] > 0.85
    models = {experiment("train", f"train.refit={on}").json["model"] for on in (True, False)}
    assert len(models) == 2


def test_an_end_to_end_sweep_trains_whole_models(experiment, result):
    settings = ("sweep.mode=end_to_end", "sweep.trials=2", "train.fused.epochs=2")
    swept = experiment("sweep", *settings, "sweep.space={model.fusion: [weighted, late]}").json
    model = package.load_model(swept["model"]).model
    assert swept["trials"] == 2 and model.config.fusion == swept["best"]["fusion"]
    assert model.joint.fusion.rgb_weight() == swept["best"]["weight/rgb"] != 0.5
    assert not np.array_equal(
        *(
            s.state_dict()["backbone.net.conv1.0.weight"]
            for s in (model.joint.rgb, model.stream("rgb"))
        )
    )


def test_a_sweep_whose_every_trial_fails_is_a_failure(experiment, result):
    ended = experiment("sweep", "model.fusion=concat", "sweep.trials=1", "sweep.head.lr=1e30")
    assert ended.status == 1 and "Every trial of the sweep failed" in ended.stderr
    statuses = [
        run.info.status
        for run in experiment.runs()[1]
        if run.data.params.get("sweep.head.lr") == "1e+30"
    ]
    assert statuses == ["FAILED"]


def test_a_study_says_which_differences_are_real(experiment, result):
    variants = "study.variants={swept: {}, rgb only: {model.fusion: mean, model.rgb_weight: 1}}"
    study = experiment("study", variants, "study.seeds=[0]").json
    rows = {row["name"]: row for row in study["rows"]}
    assert study["baseline"] == "flow alone"
    assert rows["swept"]["difference"] == pytest.approx(
        result["top1"]["fused"] - result["top1"]["flow"]
    )
    assert rows["rgb only"]["top1"] == rows["RGB alone"]["top1"] == result["top1"]["rgb"]
    assert rows["rgb only"]["low"] < rows["rgb only"]["difference"] < 0
    assert "the baseline" in Path(study["report"]).read_text()


def test_a_study_on_validation_scores_no_test_video(experiment, result):
    evaluations = experiment.folder / "output/evaluations"
    before = set(evaluations.iterdir())
    study = experiment(
        "study",
        "study={part: validation, measure: flow, seeds: [0], baseline: longer}",
        "study.variants={shorter: {evaluate.positions: 1}, longer: {}}",
        *("train.refit=true", "evaluate.probes=[shuffled_fields]"),
    ).json
    new = set(evaluations.iterdir()) - before
    tables = [pq.read_table(file) for folder in new for file in folder.glob("scores/*.parquet")]
    scored = {video for table in tables for video in table["video"].to_pylist()}
    assert scored and scored < {path for path, _, part in experiment.rows if part == "train"}
    assert (study["part"], study["baseline"]) == ("validation", "longer")
    # Training validated this stream by itself, with the views of the variant "shorter".
    histories = (experiment.folder / "output/training").glob("flow-*/history.json")
    epochs = json.loads(min(histories, key=lambda file: file.stat().st_mtime).read_text())
    best = min(epochs, key=lambda epoch: epoch["val/log_loss"])
    rows = {row["name"]: row for row in study["rows"]}
    assert rows["shorter"]["top1"] == pytest.approx(best["val/top1"])
    assert rows["shorter"]["difference"] == pytest.approx(
        rows["shorter"]["top1"] - rows["longer"]["top1"]
    )
    assert "shuffled_fields" in Path(study["report"]).read_text()
