"""Freezing, multi-task losses and the flow network, through real training steps."""

import math

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

from models.small import as_if_trained, small_config
from twostream.models.tensor_files import write_weights
from twostream.sampling.batches import Batch
from twostream.sampling.snippets import Snippets
from twostream.storage import locate
from twostream.training.config import TrainConfig
from twostream.training.learner import Learner
from twostream.training.networks import blank_network
from twostream.training.optimise import classification_loss, set_learning_rate
from twostream.training.task import Task


@pytest.fixture
def one_step(tmp_path):
    """Returns the network, and the change that a step of plain SGD made to each tensor."""

    def step(name, model, labels=(0, 1), class_counts=(3,), pretrained=True, **settings):
        torch.manual_seed(0)
        network = blank_network(name, model, sum(class_counts))
        before = (as_if_trained(network) if pretrained else network).state_dict()
        folder = locate(tmp_path)
        write_weights(folder / "initial", before)
        plain = {"optimiser": "sgd", "lr": 1, "weight_decay": 0, "precision": "float32"}
        task = Task(
            name=name,
            folder=folder,
            initial_weights=folder / "initial",
            model=model,
            config=TrainConfig(**plain | settings),
            seed=0,
            stores=[],
            layers={},
            class_counts=class_counts,
            train=[],
            validation=[],
        )
        learner = Learner(task, len(labels), torch.device("cpu"), sharers=1)
        inputs = {
            stream: Snippets.empty(snippet, len(labels), model.segments)
            for stream, snippet in task.inputs.items()
        }
        for snippets in inputs.values():
            snippets.levels.random_(), snippets.gain.fill_(1 / 255), snippets.offset.zero_()
        learner.step(Batch(inputs, torch.tensor(labels)))
        after = learner.network.state_dict()
        return learner.network, {key: after[key] - before[key] for key in before}

    return step


def changed(changes, ending=""):
    return {name for name, change in changes.items() if name.endswith(ending) and change.any()}


def test_all_layers_are_trained_by_default(one_step):
    _, changes = one_step("rgb", small_config())

    assert set(changes) - changed(changes) == {"intake.mean", "intake.std"}


def test_head_only_training_leaves_the_backbone_and_its_statistics(one_step):
    _, changes = one_step("rgb", small_config(), layers="head")

    assert changed(changes) == {"head.weight", "head.bias"}


@pytest.mark.parametrize(
    ("fusion", "trained"),
    [("gated", {"fusion"}), ("map_conv", {"filter", "fused_above", "flow_above"})],
)
def test_head_only_training_of_a_fusion_starts_where_the_streams_meet(one_step, fusion, trained):
    model = small_config(fusion=fusion, end_to_end=True, towers=2)

    _, changes = one_step("fused", model, layers="head")

    assert {name.partition(".")[0] for name in changed(changes)} == trained


def test_partial_batch_norm_keeps_all_statistics_but_the_first_layers(one_step):
    network, changes = one_step("flow", small_config(), partial_bn=True)

    assert changed(changes, "running_mean") == {"backbone.net.conv1.1.running_mean"}
    assert changed(changes) >= {name for name, _ in network.named_parameters()}


def test_partial_batch_norm_has_nothing_to_keep_in_a_stream_from_scratch(one_step):
    network, changes = one_step("flow", small_config(), partial_bn=True, pretrained=False)

    norms = sum(isinstance(part, nn.BatchNorm2d) for part in network.modules())
    assert len(changed(changes, "running_mean")) == norms


def test_each_stream_has_a_learning_rate_of_its_own(one_step):
    def step_of(name, **rates):
        return one_step(name, small_config(), **rates)[1]["head.bias"]

    assert_close(step_of("flow", flow={"lr": 0.25}), step_of("flow") / 4)
    assert_close(step_of("rgb", flow={"lr": 0.25}), step_of("rgb"))


@pytest.mark.parametrize("trainable", [False, True])
def test_the_recognition_loss_reaches_a_flow_network_only_if_it_is_trainable(one_step, trainable):
    network = {"weights": "scratch", "iterations": 2, "trainable": trainable}

    _, changes = one_step("flow", small_config(flow={"size": 128, "length": 1, "network": network}))

    first = "intake.flow_network.raft.feature_encoder.convnormrelu.0.weight"
    assert bool(changes[first].any()) == trainable
    assert changes["head.weight"].any()


@pytest.mark.parametrize(("labels", "rows"), [((0, 2), [0, 1, 2]), ((3, 4), [3, 4])])
def test_one_datasets_samples_leave_the_other_heads_gradient_at_zero(one_step, labels, rows):
    _, changes = one_step("flow", small_config(), labels, (3, 2), label_smoothing=0.1)

    assert changes["head.weight"].any(dim=1).nonzero().flatten().tolist() == rows
    assert changes["head.bias"].nonzero().flatten().tolist() == rows
    assert changes["backbone.net.conv1.0.weight"].any()


@pytest.mark.parametrize("smoothing", [0, 0.2])
def test_the_multi_task_loss_is_each_heads_own_cross_entropy(smoothing):
    logits = torch.randn(4, 5, generator=torch.Generator().manual_seed(0))

    loss = classification_loss(logits, torch.tensor([0, 2, 3, 4]), smoothing, class_counts=(3, 2))

    heads = [(logits[:2, :3], torch.tensor([0, 2])), (logits[2:, 3:], torch.tensor([0, 1]))]
    each = [F.cross_entropy(*head, reduction="none", label_smoothing=smoothing) for head in heads]
    assert_close(loss, torch.cat(each))


def test_the_learning_rate_rises_in_a_line_and_falls_in_a_cosine():
    optimiser = torch.optim.SGD([nn.Parameter(torch.zeros(1))])

    rates = [set_learning_rate(optimiser, 2, step, steps=6, warmup=1 / 3) for step in range(6)]

    assert rates == pytest.approx([1, 2, 2, 1 + math.sqrt(0.5), 1, 1 - math.sqrt(0.5)])
    assert optimiser.param_groups[0]["lr"] == rates[-1]
