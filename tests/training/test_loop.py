"""However training is split, stopped or spread out, it computes the same thing."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch

from small_tasks import flow_task, squares_store, work
from twostream.errors import InputError
from twostream.models.tensor_files import read_weights
from twostream.training import loop
from twostream.training.learner import Learner

CPU = torch.device("cpu")
# No batch norm and no dropout, so that only the order of float32 sums can differ.
PLAIN = ("model.flow.backbone=test_convnext", "train.optimiser=sgd", "train.lr=0.01")
# With no train.workers, the workers share their batch-norm statistics.
NORMED = ("train.optimiser=sgd", "train.lr=0.01", "train.epochs=1")
TOLERANCE = 1e-4


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    torch.set_num_threads(1)
    return squares_store(tmp_path_factory.mktemp("squares"))


def trained(task):
    loop.train(task, CPU)
    return task


def losses(task):
    return [
        epoch[key] for epoch in task.history() for key in ("train/loss", "val/log_loss", "val/top1")
    ]


@pytest.mark.parametrize("workers", [2, 3])
def test_several_workers_reach_the_loss_of_one(store, tmp_path, monkeypatch, workers):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    settings = {
        "plain": PLAIN,
        "normed": NORMED,
        "recomputed": (*NORMED, "train.gradient_checkpointing=true"),
    }
    alone = [trained(flow_task(store, tmp_path / name, *keys)) for name, keys in settings.items()]
    spread = [flow_task(store, tmp_path / f"{name}-n", *keys) for name, keys in settings.items()]
    # One validation video, so that some workers have none.
    lone = [flow_task(store, tmp_path / name, *PLAIN, "train.epochs=1") for name in ("v", "v-n")]
    lone = [replace(task, validation=task.validation[:1]) for task in lone]
    alone.append(trained(lone[0]))
    spread.append(lone[1])
    torch.multiprocessing.spawn(work, (workers, tmp_path / "meeting", spread), nprocs=workers)
    assert alone[0].history()[-1]["train/loss"] < alone[0].history()[0]["train/loss"] - 0.01
    for one, many in zip(alone, spread, strict=True):
        assert losses(many) == pytest.approx(losses(one), abs=TOLERANCE)


def test_micro_batches_add_up_to_the_batch(store, tmp_path):
    whole = trained(flow_task(store, tmp_path / "a", *PLAIN))
    split = trained(flow_task(store, tmp_path / "b", *PLAIN, "train.micro_batch=2"))
    assert losses(split) == pytest.approx(losses(whole), abs=TOLERANCE)


@pytest.mark.parametrize("steps_before_the_kill", [8, 10])  # at an epoch's end, and inside one
def test_a_killed_run_ends_with_the_same_weights(
    store, tmp_path, monkeypatch, steps_before_the_kill
):
    settings = (
        "model.flow.dropout=0.3",
        "train.checkpoint_seconds=0",
        "train.augment.scale=[0.7,1]",
    )
    straight = trained(flow_task(store, tmp_path / "a", *settings))
    killed, real, steps = flow_task(store, tmp_path / "b", *settings), Learner.step, []

    def step(learner, batch):
        steps.append(batch)
        if len(steps) == steps_before_the_kill + 1:
            raise KeyboardInterrupt
        return real(learner, batch)

    monkeypatch.setattr(Learner, "step", step)
    with pytest.raises(KeyboardInterrupt):
        trained(killed)
    trained(killed)
    assert len(steps) == 4 * 4 + 1  # 22 videos in batches of 7, and only the killed step twice
    assert losses(killed) == losses(straight)
    torch.testing.assert_close(
        read_weights(killed.weights), read_weights(straight.weights), rtol=0, atol=0
    )


def test_a_batch_larger_than_the_data_shrinks(store, tmp_path, monkeypatch):
    sizes, real = [], Learner.step
    monkeypatch.setattr(
        Learner, "step", lambda self, batch: sizes.append(len(batch.targets)) or real(self, batch)
    )
    trained(
        flow_task(
            store,
            tmp_path,
            "train.batch_size=256",
            "train.epochs=2",
            "train.precision=mixed",
            "model.flow.size=64",
        )
    )
    assert sizes == [22, 22]


def test_tiny_inputs_train_as_in_float32_whatever_the_precision(store, tmp_path):
    settings = ("model.flow.size=16", "train.epochs=1")
    exact, mixed = (
        trained(flow_task(store, tmp_path / p, *settings, f"train.precision={p}"))
        for p in ("float32", "mixed")
    )
    assert losses(mixed) == losses(exact)


def test_little_memory_makes_micro_batches(store, tmp_path):
    task = flow_task(store, tmp_path)
    roomy, cramped = (Learner(task, 7, CPU, workers).micro_batch for workers in (1, 10**6))
    assert cramped < 7 < roomy


def test_batch_norm_on_one_sample_is_an_error_that_names_the_key(store, tmp_path):
    with pytest.raises(InputError, match=r"train\.batch_size"):
        trained(flow_task(store, tmp_path, "train.batch_size=1"))


def test_divergence_is_an_error_that_names_the_key(store, tmp_path):
    with pytest.raises(loop.Diverged, match=r"train\.flow\.lr"):
        trained(flow_task(store, tmp_path, *PLAIN, "train.lr=1e12"))
