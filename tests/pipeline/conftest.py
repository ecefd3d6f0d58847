"""Small runs on real Ray and MLflow, which these tests share."""

import json
import shutil
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

import twostream as package
from twostream.datasets.config import SquaresConfig
from twostream.datasets.squares import generate_squares
from twostream.stages import apply
from twostream.storage import locate

from .projects import write_colours, write_recipe

ODD_NAME = "up/-a_(1)_[x]&y;#!+%20 é.b.MP4"
ODD_CLASSES = {"red": "=1+1", "green": "<b>x</b>"}
TWO_WORKERS = ("train.workers=2", "train.sync_batch_norm=true")  # They give any number's weights.


@dataclass
class Experiment:
    folder: Path
    twostream: object

    def __call__(self, command, *arguments):
        return self.twostream(command, self.folder / "small.yaml", *arguments, "--json")

    @property
    def tracking_uri(self):
        return f"sqlite:///{self.folder}/mlflow.db"

    def runs(self):
        from mlflow import MlflowClient

        client = MlflowClient(self.tracking_uri)
        experiment = client.get_experiment_by_name("twostream").experiment_id
        return client, client.search_runs([experiment], order_by=["start_time"])

    @property
    def rows(self):
        return [line.split(",") for line in (self.folder / "list.csv").read_text().splitlines()[1:]]


@pytest.fixture(autouse=True)
def _predict_in_this_process(monkeypatch):
    """A child process would import torch again for every command, and miss a test's patches."""
    monkeypatch.setattr(apply, "_MOST_VIDEOS_IN_PROCESS", 10)


@pytest.fixture(scope="package")
def experiment(tmp_path_factory, twostream):
    """Squares, with an oddly named video, oddly named classes and a test video that is broken."""
    folder = tmp_path_factory.mktemp("experiment")
    videos = folder / "videos"
    generate_squares(SquaresConfig(train_clips=30, test_clips=5), locate(videos))
    rows = [line.split(",")[:3] for line in (videos / "splits.csv").read_text().splitlines()[1:]]
    odd = next(row for row in rows if row[1:] == ["up", "test"])
    (videos / odd[0]).rename(videos / ODD_NAME)
    odd[0] = ODD_NAME
    (videos / "up/broken.avi").write_text("not a video")
    rows.append(["up/broken.avi", "up", "test"])
    lines = [f"{path},{ODD_CLASSES.get(label, label)},{part}\n" for path, label, part in rows]
    (folder / "list.csv").write_text("".join(["path,label,split\n", *lines]))

    stream = {"backbone": "test_resnet", "weights": "scratch", "size": 32}
    recipe = {
        "store": str(folder / "store"),
        "output": str(folder / "output"),
        "tracking": {"uri": f"sqlite:///{folder}/mlflow.db"},
        "data": {"videos": str(videos), "splits": str(folder / "list.csv"), "short_side": None},
        "model": {"rgb": stream, "flow": stream | {"unit": 1, "subtract_mean": False}, "width": 16},
        "train": {
            **{"epochs": 8, "min_epoch_samples": 384, "lr": 0.005, "precision": "float32"},
            **{"cpus_per_worker": 1, "augment": {"flip": False, "scale": [1, 1]}},
            "validation": {"positions": 1, "scale": 1},
        },
        "sweep": {"trials": 5, "views": 1},
        "evaluate": {"positions": 2, "scale": 1},
    }
    (folder / "small.yaml").write_text(yaml.safe_dump(recipe))
    return Experiment(folder, twostream)


@pytest.fixture(scope="package")
def result(experiment):
    return experiment("run", *TWO_WORKERS).json


@pytest.fixture(scope="package")
def _finished_project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    write_colours(folder / "videos", {"red": 10, "blue": 10})
    write_recipe(folder)
    with chdir(folder):
        return folder, package.run("tiny.yaml")


@pytest.fixture
def finished(_finished_project, tmp_path, monkeypatch):
    """The result of `run tiny.yaml` on red and blue clips, in a copy of its project folder."""
    original, result = _finished_project
    monkeypatch.chdir(shutil.copytree(original, tmp_path / "project"))
    return json.loads(json.dumps(result).replace(str(original), str(Path.cwd())))


@pytest.fixture
def project(_finished_project, tmp_path, monkeypatch):
    """A project folder with no videos yet. Its MLflow database is ready, which saves seconds."""
    original, _ = _finished_project
    unwanted = shutil.ignore_patterns("videos", "stores", "output")
    monkeypatch.chdir(shutil.copytree(original, tmp_path / "project", ignore=unwanted))
    return Path.cwd()


@pytest.fixture(scope="package")
def found(tmp_path_factory):
    """The result of `run events-quickstart`, and the folder that it ran in. Only read them."""
    folder = tmp_path_factory.mktemp("found")
    with chdir(folder):
        return package.run("events-quickstart", {"train.cpus_per_worker": 1}) | {"folder": folder}
