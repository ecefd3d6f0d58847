"""What each fold trains on and holds out, and the windows that are drawn from it."""

import math
from types import SimpleNamespace

import pytest
import torch

from twostream.datasets.annotation import Annotation, Event
from twostream.datasets.sample import Sample
from twostream.errors import InputError
from twostream.events.config import EventsConfig
from twostream.models.tensor_files import write_weights
from twostream.sampling.config import Example
from twostream.stages.recordings import Recordings
from twostream.storage import locate
from twostream.training.task import Timelines
from twostream.training.windows import WindowReader

CONFIG = EventsConfig(step=1, window=4)


def recordings(annotations, validation=(), seconds=100):
    samples = [Sample(name, name, a.labels_in(0, None), name) for name, a in annotations.items()]
    usable = SimpleNamespace(
        classes="abc",
        annotations=annotations,
        train=tuple(s for s in samples if s.video not in validation),
        validation=tuple(s for s in samples if s.video in validation),
    )
    return Recordings(SimpleNamespace(usable=usable), CONFIG, dict.fromkeys(annotations, seconds))


def throughout(*labels, until=100):
    return Annotation(tuple(Event(t, t + 2, n) for t in range(0, until, 4) for n in labels))


def held_out(folds):
    return [[sample.id for sample in fold.held_out] for fold in folds]


def test_the_only_recording_of_a_class_is_never_held_out():
    folds = recordings({"1": throughout(0), "2": throughout(0, 1), "3": throughout(0)}).folds(True)

    assert held_out(folds) == [["1"], ["3"]]


def test_recordings_with_a_class_each_are_held_out_in_time():
    folds = recordings({str(label): throughout(label) for label in range(3)}).folds(True)

    assert held_out(folds) == [[f"{n}@{t}-{t + 20}" for n in range(3)] for t in range(0, 100, 20)]


def test_folds_in_time_share_the_labelled_time():
    unlabelled = tuple(Event(20, math.inf, label) for label in range(3))
    partly = throughout(0, until=20)._replace(unlabelled=unlabelled)

    folds = recordings({"1": partly}).folds(True)

    assert held_out(folds) == [["1@0-4"], ["1@4-8"], ["1@8-12"], ["1@12-16"], ["1@16-100"]]


def test_after_fine_tuning_the_sweep_does_not_choose_on_background_alone():
    annotations = {"1": throughout(0, until=50), "2": throughout()}

    folds = recordings(annotations, validation=["2"]).folds(cross_validates=False)

    assert held_out(folds) == [["1@40-60", "2@40-60"]]


def test_one_step_is_too_little():
    with pytest.raises(InputError, match="too short"):
        recordings({"1": Annotation((Event(0, 0.5, 0),))}, seconds=0.8).folds(True)


def test_windows_are_drawn_where_there_are_labels(tmp_path):
    targets = torch.full((110, 1), -1, dtype=torch.int8)
    targets[60:70] = 1
    file = locate(tmp_path / "steps.safetensors")
    write_weights(file, {"features": torch.arange(110.0)[:, None], "targets": targets})
    reader = WindowReader(Timelines(file, {"1": range(10, 110)}, CONFIG, 0))
    example = Example(Sample("1", "1", (0,), "1"))

    batch = reader.read([(example, [SimpleNamespace(moment=m)]) for m in (0, 0.5, 0.99)])

    assert batch.inputs["features"].features[:, 2, 0].tolist() == [60, 65, 69]
