"""The embedded Ray's one node is made to claim a GPU. The trials on it are real."""

import pytest
import torch

from twostream.cluster import devices, session
from twostream.cluster.devices import describe_gpus, gpus_to_use
from twostream.cluster.placement import place_workers
from twostream.errors import InputError
from twostream.flow.config import FlowConfig
from twostream.training.config import TrainConfig

pytestmark = pytest.mark.usefixtures("embedded")
needs_no_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")


@pytest.fixture(autouse=True)
def _nothing_known():
    yield
    devices._obstacles.clear()


@pytest.fixture
def false_gpu(monkeypatch):
    nodes = {node: has | {"GPU": 1} for node, has in session.node_resources().items()}
    monkeypatch.setattr(session, "node_resources", lambda: nodes)


@needs_no_gpu
def test_a_gpu_that_torch_cannot_use_is_left_once_and_with_the_cause(false_gpu, caplog):
    assert not place_workers(TrainConfig()).use_gpu
    assert gpus_to_use("auto") is None
    assert caplog.text.count("not use the GPU on this machine, because torch says: ") == 1
    with pytest.raises(InputError, match=r"^train\.device is cuda, but on this machine torch says"):
        place_workers(TrainConfig(device="cuda"))
    assert describe_gpus(None)["cuda"].startswith("0 of 1 can run networks; on this machine torch")


@needs_no_gpu
def test_flow_has_a_trial_of_its_own(false_gpu, caplog):
    assert gpus_to_use("auto", "flow.device", FlowConfig()) is None
    assert "Flow does not use the GPU on this machine, because " in caplog.text
    assert "torch" not in caplog.text
    with pytest.raises(InputError, match=r"^flow\.device is cuda, but on this machine"):
        gpus_to_use("cuda", "flow.device", FlowConfig())


def test_nothing_is_tried_without_gpus_or_when_told_to_use_the_cpu(monkeypatch):
    monkeypatch.delattr("ray.remote")
    monkeypatch.setattr(session, "node_resources", lambda: {"a": {"CPU": 4, "GPU": 1}})
    assert gpus_to_use("cpu") is None
    monkeypatch.setattr(session, "node_resources", lambda: {"a": {"CPU": 4}})
    assert gpus_to_use("auto") is None
    assert gpus_to_use("cuda").count() == 0  # They may yet come.
    assert describe_gpus(FlowConfig()) == {}


def test_a_mixed_cluster_trains_on_the_nodes_that_work(monkeypatch):
    nodes = {"new": {"CPU": 8, "GPU": 2}, "old": {"CPU": 64, "GPU": 4}, "plain": {"CPU": 16}}
    monkeypatch.setattr(session, "node_resources", lambda: nodes)
    devices._obstacles[None] = {"new": None, "old": "its driver is too old"}
    for device in ("auto", "cuda"):
        placement = place_workers(TrainConfig(device=device))
        assert (placement.workers, placement.cpus, placement.use_gpu) == (2, 4, True)
        assert placement.label_selector == {"ray.io/node-id": "!in(old)"}
    assert "2 GPUs, too few" in place_workers(TrainConfig(workers=3)).demand.shortfall()
