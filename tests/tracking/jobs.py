"""A small job that logs what a real one does, for this process or a new one."""

import os
import subprocess
import sys
from pathlib import Path

import twostream
from twostream.storage import locate
from twostream.tracking import provenance
from twostream.tracking.config import TrackingConfig
from twostream.tracking.registry import log_model
from twostream.tracking.runs import Run, Tracker

OUTPUT = "twostream-work/output"
MODEL = {"model.json": b"{}", "model.safetensors": b"head", "frozen-0a.safetensors": b"backbone"}


def saved_model(**changes):
    folder = locate(OUTPUT) / "model"
    for name, content in (MODEL | changes).items():
        (folder / name).write_bytes(content)
    return folder


def root_run(uri=None, name="job"):
    return Run(Tracker(TrackingConfig(uri=uri), locate(OUTPUT)), name, name, params={"seed": 0})


def job(uri=None, name="job"):
    with root_run(uri, name) as run:
        run.on_open = lambda: provenance.log_system_metrics(run)
        run.log_text("跳舞", "notes/recipe.yaml")
        with run.child("train", "train") as train:
            train.log_metrics({"loss": 0.5}, 1)
            log_model(train, saved_model(), register_as=name)
    return run


def python(code, **options):
    """Start a new process that has this module as `jobs`."""
    paths = (Path(twostream.__file__).parents[1], Path(__file__).parent)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}
    del environment["MLFLOW_DISABLE_TELEMETRY"]
    # MLflow also turns its telemetry off for this variable, so a failing test sends nothing.
    environment["DO_NOT_TRACK"] = "1"
    command = [sys.executable, "-c", f"import jobs\n{code}"]
    return subprocess.Popen(command, env=environment, text=True, **options)


def files_in(folder):
    return {
        entry.path: (locate(folder) / entry.path).read_bytes() for entry in locate(folder).walk()
    }
