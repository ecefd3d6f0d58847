"""Forked loaders, and the writing of checkpoints beside the training."""

import json
import multiprocessing
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import torch

from small_tasks import flow_task, squares_store
from twostream.models.tensor_files import read_weights
from twostream.storage.local import LocalLocation
from twostream.store.index import LayerIndex
from twostream.store.shard import Shard
from twostream.training import checkpoint, loop
from twostream.training.learner import Learner

CPU = torch.device("cpu")
QUICK = ("model.flow.backbone=grid", "train.epochs=3")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    torch.set_num_threads(1)
    return squares_store(tmp_path_factory.mktemp("squares"))


def counted(monkeypatch, owner, name):
    """Calls in this process and in those forked from it."""
    calls, real = multiprocessing.get_context("fork").Value("i"), getattr(owner, name)

    def count(*arguments):
        with calls.get_lock():
            calls.value += 1
        return real(*arguments)

    monkeypatch.setattr(owner, name, count)
    return calls


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_loaders_are_forked_once_share_the_index_and_change_nothing(store, tmp_path, monkeypatch):
    alone, fed = (flow_task(store, tmp_path / n, *QUICK, f"train.loaders={n}") for n in "03")
    loop.train(alone, CPU)
    forks, indexes = counted(monkeypatch, os, "fork"), counted(monkeypatch, LayerIndex, "__init__")
    loop.train(fed, CPU)
    assert (forks.value, indexes.value) == (3, 2)  # the frames' and the flow's
    assert multiprocessing.active_children() == []
    for key in ("train/loss", "val/log_loss"):
        assert [each[key] for each in fed.history()] == [each[key] for each in alone.history()]
    torch.testing.assert_close(*map(read_weights, (fed.weights, alone.weights)), rtol=0, atol=0)


def test_a_commit_record_that_one_loader_has_read_is_known_to_the_others(store, monkeypatch):
    index, reads = LayerIndex(store.root / "frames"), counted(monkeypatch, Shard, "read_details")
    index.prepare_for_forks()
    (placed,) = index.chain(store.named(store.ids[3]).content)
    child = multiprocessing.get_context("fork").Process(target=index.details.of, args=placed)
    child.start()
    child.join()
    sizes = index.details.of(*placed).sizes.tolist()
    assert reads.value == 1
    assert sizes == placed.shard.read_details()[placed.segment.offset].sizes.tolist()
    assert not any(map(index.holds, ("", "0", "z" * 99)))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux reports shared memory in shares.")
def test_eight_loaders_over_a_large_index_take_little_more_memory_than_one(tmp_path):
    def run(*arguments):
        script = Path(__file__).with_name("large_index.py")
        return subprocess.check_output([sys.executable, script, tmp_path, *arguments])

    run()
    one, eight = (json.loads(run(loaders)) for loaders in "18")
    print(one, eight)
    assert one["indexes_read"] == eight["indexes_read"] == 2
    assert (one["processes"], eight["processes"]) == (2, 9)
    assert eight["pss"] < 1.5 * one["pss"]


def test_training_goes_on_while_a_checkpoint_is_written_and_does_not_change_it(
    store, tmp_path, monkeypatch
):
    task = flow_task(store, tmp_path, *QUICK, "train.checkpoint_seconds=1e-9")
    weights, stopped, save, step = [], threading.Event(), checkpoint._save, Learner.step

    def stop_after_six(learner, batch):
        weights.append({name: w.clone() for name, w in learner.network.state_dict().items()})
        if len(weights) > 6:
            stopped.set()
            raise KeyboardInterrupt
        return step(learner, batch)

    monkeypatch.setattr(checkpoint, "_save", lambda *what: stopped.wait(60) and save(*what))
    monkeypatch.setattr(Learner, "step", stop_after_six)
    with pytest.raises(KeyboardInterrupt):
        loop.train(task, CPU)
    saved = torch.load(task.checkpoint.uri)
    assert (saved["progress"]["step"], saved["progress"]["history"]) == (1, [])
    assert {each["step"].item() for each in saved["optimiser"]["state"].values()} == {1}
    torch.testing.assert_close(dict(saved["network"]), weights[1], rtol=0, atol=0)
    assert len(task.history()) == 1


@pytest.mark.parametrize("name", ["checkpoint.pt", "history.json"])
def test_a_write_that_fails_in_the_background_fails_the_training(
    store, tmp_path, monkeypatch, name
):
    task, writing = (
        flow_task(store, tmp_path, *QUICK, "train.checkpoint_seconds=0"),
        LocalLocation.writing,
    )

    def refuse(file):
        if file.name == name:
            raise OSError("The disk is full.")
        return writing(file)

    monkeypatch.setattr(LocalLocation, "writing", refuse)
    with pytest.raises(OSError, match="disk is full"):
        loop.train(task, CPU)
    assert not task.weights.is_file()
