"""`twostream runs`, on runs that are laid out as version 0.1 left them."""

import subprocess

import pytest

from tracking.jobs import MODEL, OUTPUT, files_in, python, saved_model
from twostream.storage import locate
from twostream.tracking import listing
from twostream.tracking.client import existing_mlflow
from twostream.tracking.config import TrackingConfig
from twostream.tracking.registry import locate_model, log_model
from twostream.tracking.runs import Run, Tracker


def job(name):
    return Run(Tracker(TrackingConfig(), locate(OUTPUT)), name, name, tags={"stage": "run"})


def test_every_kind_of_run_is_listed_with_a_model_that_opens(twostream, monkeypatch):
    with job("tested") as run:
        for weights, name in ((b"averaged", None), (b"head", "tested")):
            with run.child("model", "model", name) as child:
                log_model(child, saved_model(**{"model.safetensors": weights}), register_as=name)
                child.tracker.flush()
        scores = {"test/rgb/top1": 0.5, "test/flow/top1": 0.25, "test/fused/top1": 0.75}
        run.log_metrics(scores | {"test/videos": 4})
    with job("trained") as run, run.child("model", "model") as child:
        log_model(child, saved_model())
    with pytest.raises(OSError), job("failed\x1b[2J") as run:
        run.open()
        raise OSError("No route to postgresql://me:hunter2@db")
    with job("killed") as killed, job("deleted") as deleted:
        ids = killed.id, deleted.id
    with existing_mlflow(TrackingConfig()) as client:
        client.update_run(ids[0], status="RUNNING")
        client.delete_run(ids[1])

    runs = twostream("runs", "--json").json
    assert [(run["name"], run["status"], run["model"]) for run in runs] == [
        ("killed", "unfinished", None),
        ("failed\x1b[2J", "failed", None),
        ("trained", "finished", f"runs:/{child.id}/model"),
        ("tested", "finished", "models:/tested/1"),
    ]
    assert runs[3]["scores"] == {"fused": 0.75, "rgb": 0.5, "flow": 0.25}
    assert all(files_in(locate_model(run["model"], TrackingConfig())) == MODEL for run in runs[2:])

    code = "import sys, twostream.cli as c; c.main(['runs']); assert 'mlflow' not in sys.modules"
    command = python(code, stdout=subprocess.PIPE)
    text = command.communicate()[0]
    assert command.returncode == 0
    assert text.split()[-6:] == ["finished", "Top-1", "0.750", "0.500", "0.250", "models:/tested/1"]
    assert "No route to" in text and "hunter2" not in text and "\x1b" not in text

    monkeypatch.setattr(listing, "existing_database", lambda config: None)  # as for a server
    assert twostream("runs", "--json").json == runs


def test_the_wrong_folder_is_named_and_left_empty(twostream, project):
    ended = twostream("runs")
    assert ended.status == 2 and "There is no MLflow database" in ended.stderr
    assert list(project.iterdir()) == []


def test_a_runs_second_model_leaves_the_first_version_whole():
    second = locate(OUTPUT) / "second"
    (second / "model.json").write_bytes(b"[]")
    with job("job") as run:
        for model in (saved_model(), second, second):
            log_model(run, model, register_as="job")
    assert files_in(locate_model("models:/job/1", TrackingConfig())) == MODEL
    assert files_in(locate_model("models:/job/2", TrackingConfig())) == {"model.json": b"[]"}
    assert listing.list_runs(TrackingConfig())[0]["model"] == "models:/job/2"
