"""How many samples a step takes at a time, and what happens when they do not fit after all."""

from types import SimpleNamespace

import pytest
import torch
from torch import nn

from small_tasks import flow_task, squares_store
from twostream.cluster.session import known_cause
from twostream.errors import JobError
from twostream.models.stream import Stream
from twostream.models.tensor_files import read_weights
from twostream.training import distributed, hardware, loop
from twostream.training.learner import Learner, starting_network

CPU = torch.device("cpu")
PLAIN = ("model.flow.backbone=test_convnext", "train.optimiser=sgd", "train.epochs=1")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return squares_store(tmp_path_factory.mktemp("squares"))


@pytest.fixture
def two_workers(monkeypatch):
    """This process, as one of two whose other has nothing to add."""
    monkeypatch.setattr(distributed, "workers", lambda: 2)
    monkeypatch.setattr(torch.distributed, "all_reduce", lambda *_: None)
    monkeypatch.setattr("twostream.training.learner.DistributedDataParallel", lambda *_, **__: None)


def hold_at_most(samples, monkeypatch):
    """Memory runs out late in the backward pass, when most weights already have a gradient."""
    real = Stream.forward

    def run_out(_):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    def forward(stream, inputs):
        if len(inputs["flow"]) > samples and torch.is_grad_enabled():
            inputs["flow"].requires_grad_().register_hook(run_out)
        return real(stream, inputs)

    monkeypatch.setattr(Stream, "forward", forward)


@pytest.mark.parametrize(("dtype", "size"), [(torch.float32, 4), (torch.bfloat16, 2)])
def test_weights_are_not_counted_as_activations(dtype, size, monkeypatch):
    network = nn.Sequential(*(nn.Linear(500, 500, bias=False) for _ in range(2)))
    room = 100 * 2 * 500 * size  # for the two layers' inputs, of 100 samples
    memory = SimpleNamespace(total=5 * 2 * 500 * 500 * 4 + room / 0.4 + 1)
    monkeypatch.setattr("psutil.virtual_memory", lambda: memory)

    def forward(samples):
        with torch.autocast("cpu", enabled=dtype == torch.bfloat16):
            network(torch.zeros(samples, 500))

    assert hardware.samples_that_fit(network, forward, CPU, 1) == 100


def test_shared_statistics_are_counted_and_the_probe_changes_none(store, tmp_path, two_workers):
    apart, shared = (
        flow_task(store, tmp_path, "train.workers=2", f"train.sync_batch_norm={on}")
        for on in ("false", "true")
    )
    learner = Learner(shared, 8, CPU, 1)
    assert learner.micro_batch < 0.9 * Learner(apart, 8, CPU, 1).micro_batch
    untouched = starting_network(shared).state_dict()
    torch.testing.assert_close(learner.network.state_dict(), untouched, rtol=0, atol=0)


def test_a_step_that_runs_out_of_memory_is_redone_in_halves(store, tmp_path, monkeypatch):
    roomy, cramped = (flow_task(store, tmp_path / name, *PLAIN) for name in "ab")
    loop.train(roomy, CPU)
    hold_at_most(2, monkeypatch)
    loop.train(cramped, CPU)
    assert cramped.micro_batch_file.read_json() == 1  # from 7, by way of 3
    torch.testing.assert_close(read_weights(cramped.weights), read_weights(roomy.weights))


def test_several_workers_stop_and_start_again_with_half(store, tmp_path, monkeypatch, two_workers):
    task = flow_task(store, tmp_path, *PLAIN, "train.batch_size=8")
    hold_at_most(2, monkeypatch)
    with pytest.raises(JobError, match=r"on 4 at a time; set train\.micro_batch=2"):
        loop.train(task, CPU)
    assert Learner(task, 8, CPU, 1).micro_batch == 2


@pytest.mark.parametrize(
    ("settings", "advice"),
    [(["train.micro_batch=4"], "micro_batch=2"), ([], "gradient_checkpointing")],
)
def test_what_cannot_be_halved_names_the_setting(store, tmp_path, monkeypatch, settings, advice):
    hold_at_most(0, monkeypatch)
    with pytest.raises(JobError, match=rf"ran out of GPU memory .* set train\.{advice}"):
        loop.train(flow_task(store, tmp_path, *PLAIN, *settings), CPU)


def test_any_other_lack_of_gpu_memory_on_a_worker_is_one_sentence():
    wrapper = RuntimeError("A task failed.")
    wrapper.__cause__ = torch.OutOfMemoryError("Tried to allocate 2 GiB. If reserved memory is")
    cause = known_cause(wrapper)
    assert isinstance(cause, JobError) and str(cause).endswith("(Tried to allocate 2 GiB).")
