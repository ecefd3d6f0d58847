"""What reaches MLflow, and what a job leaves behind in its process."""

import json
import subprocess
import threading
from pathlib import Path

import pytest

from tracking.jobs import MODEL, files_in, job, python, root_run, saved_model
from twostream.errors import InputError
from twostream.tracking import tracker
from twostream.tracking.client import existing_mlflow
from twostream.tracking.config import TrackingConfig
from twostream.tracking.registry import locate_model, log_model


def test_a_resumed_job_goes_on_in_the_same_runs():
    with pytest.raises(KeyboardInterrupt), root_run() as run, run.child("train", "train") as train:
        train.log_params({"workers": 1})
        train.log_metrics({"loss": 3}, 1)
        raise KeyboardInterrupt
    with existing_mlflow(TrackingConfig()) as client:
        assert [each.info.status for each in client.search_runs(["1"])] == ["KILLED"] * 2
    with root_run() as run, run.child("train", "train") as train:
        train.log_params({"workers": 2, "epochs": 2})
        train.log_metrics({"loss": 4}, 1)
        train.log_metrics({"loss": 2}, 2)
    with existing_mlflow(TrackingConfig()) as client:
        assert [each.info.status for each in client.search_runs(["1"])] == ["FINISHED"] * 2
        assert client.get_run(train.id).data.params == {"workers": "1", "epochs": "2"}
        assert [point.value for point in client.get_metric_history(train.id, "loss")] == [3, 2]


def test_a_child_that_is_made_twice_is_one_run():
    with root_run() as run:
        children = [run.child("trial", "trial") for _ in range(2)]
        assert children[0].id == children[1].id


def test_opening_a_run_does_not_wait_for_a_sqlite_file(monkeypatch):
    may_connect, connect = threading.Event(), tracker.connect
    monkeypatch.setattr(tracker, "connect", lambda config: may_connect.wait(60) and connect(config))
    with root_run() as run:
        run.set_tag("a", "b")
        assert not Path("twostream-work/mlflow.db").exists()
        may_connect.set()
    assert root_run().has_receipt


def test_a_job_leaves_its_process_as_it_was_and_a_finished_one_imports_no_mlflow():
    first = python(
        """
import logging, os, threading, warnings
import pandas, requests, scipy.sparse, sqlalchemy  # Importing these adds warnings filters.
def state():
    loggers = map(logging.getLogger, (None, "mlflow", "alembic", "sqlalchemy.engine"))
    real = lambda handlers: [each for each in handlers if type(each) is not logging.NullHandler]
    return (
        dict(os.environ), list(warnings.filters), threading.enumerate(),
        [(each.level, each.propagate, real(each.handlers)) for each in loggers],
    )
before = state()
jobs.job()
with jobs.root_run(name="again") as run:
    run.send(lambda *_: print(os.environ["MLFLOW_DISABLE_TELEMETRY"]))
assert state() == before, (state()[1:], before[1:])
import mlflow, psutil
assert mlflow.active_run() is None and not mlflow.is_tracking_uri_set()
assert not [file for file in psutil.Process().open_files() if "mlflow.db" in file.path]
""",
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    assert first.communicate()[0] == "true\n"
    assert python("import sys; jobs.job().page; assert 'mlflow' not in sys.modules").wait() == 0


def test_weights_are_linked_into_a_local_store_and_read_from_it():
    with root_run() as run:
        log_model(run, saved := saved_model(), register_as="a model")
    found = Path(locate_model("models:/a-model/latest", TrackingConfig()).uri)
    assert files_in(found) == MODEL
    assert (found / "frozen-0a.safetensors").samefile(Path(saved.uri, "frozen-0a.safetensors"))
    assert not (found / "frozen-0a.safetensors").is_symlink()
    assert not (found / "model.json").samefile(Path(saved.uri, "model.json"))
    assert "video" in (found.parents[1] / "MLmodel").read_text()


@pytest.mark.parametrize("backbone", ["resnet18", "transformers:microsoft/xclip-base-patch32"])
def test_a_served_model_needs_transformers_only_if_it_names_them(backbone):
    with root_run() as run:
        log_model(run, saved_model(**{"model.json": json.dumps({"backbone": backbone}).encode()}))
    (file,) = Path().rglob("requirements.txt")
    assert ("transformers==" in file.read_text()) == (backbone != "resnet18")


def test_a_model_is_found_by_its_run_and_by_the_paths_that_the_ui_shows():
    parent = job()
    run = parent.child("train", "train").id
    with existing_mlflow(TrackingConfig()) as client:
        artifacts = client.get_run(run).info.artifact_uri
        client.set_registered_model_alias("job", "best", "1")
    for uri in (
        *("models:/job@best", f"runs:/{run}", f"runs:/{run}/model", artifacts),
        *(f"{artifacts}/model", f"file://{artifacts}/model/MLmodel"),
        f"{artifacts}/model/data/twostream",
    ):
        assert files_in(locate_model(uri, TrackingConfig())) == MODEL
    for uri, problem in (
        (f"runs:/{parent.id}/model", "the run has no model"),
        (f"runs:/{run}/report.html", "is not a model"),
        (f"runs:/{'0' * 32}/model", "not found"),
        ("models:/job/2", "not found"),
    ):
        with pytest.raises(InputError, match=problem):
            locate_model(uri, TrackingConfig())


def test_mlflow_loads_a_logged_model_and_trusts_its_code_only_if_told_to():
    job()
    loading = python(
        """
import os, sys, types
os.environ["MLFLOW_TRACKING_URI"] = "sqlite:///twostream-work/mlflow.db"
def open_model(folder, trust_code):
    print(jobs.files_in(folder) == jobs.MODEL, trust_code)
sys.modules["twostream.inference.opening"] = types.SimpleNamespace(open_model=open_model)
sys.modules["twostream.inference.detector"] = types.SimpleNamespace(Detector=None)
import mlflow.pyfunc
model = mlflow.pyfunc.load_model("models:/job/1")
assert model.metadata.get_input_schema().input_names() == ["video"]
os.environ["TWOSTREAM_TRUST_CODE"] = "1"
mlflow.pyfunc.load_model("models:/job/1")
""",
        stdout=subprocess.PIPE,
    )
    assert loading.communicate()[0] == "True False\nTrue True\n"
