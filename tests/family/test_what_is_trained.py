"""Freezing, multi-task losses and the flow network, through real training steps."""

import math

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

from models.small import as_if_trained, random_inputs, small_config
from twostream.models.tensor_files import write_weights
from twostream.models.two_stream import blank_model
from twostream.objectives import SINGLE_LABEL
from twostream.sampling.batches import Batch
from twostream.sampling.snippets import Snippets
from twostream.storage import locate
from twostream.training.config import TrainConfig
from twostream.training.learner import Learner
from twostream.training.optimise import build_optimiser, set_learning_rate
from twostream.training.task import Task, TaskDataset


@pytest.fixture
def one_step(tmp_path):
    """Returns the network, and the change that a step of plain SGD made to each tensor."""

    def step(
        name, model, labels=(0, 1), datasets=(0, 0), class_counts=(3,), pretrained=True, **settings
    ):
        torch.manual_seed(0)
        streams = blank_model(model.averaging(), sum(class_counts)).streams
        weights = (as_if_trained(streams) if pretrained else streams).state_dict()
        folder = locate(tmp_path)
        own = {
            key: each for key, each in weights.items() if name == "fused" or key.startswith(name)
        }
        write_weights(folder / "initial", own)
        plain = {"optimiser": "sgd", "lr": 1, "weight_decay": 0, "precision": "float32"}
        task = Task(
            name=name,
            folder=folder,
            initial_weights=[("", folder / "initial")],
            model=model,
            config=TrainConfig(**plain | settings),
            seed=0,
            datasets=[TaskDataset(None, SINGLE_LABEL, count) for count in class_counts],
            train=[],
            validation=[],
        )
        learner = Learner(task, len(labels), torch.device("cpu"), workers_on_node=1)
        before = {key: each.clone() for key, each in learner.network.state_dict().items()}
        inputs = {
            stream: Snippets.empty(snippet, len(labels), model.segments)
            for stream, snippet in task.inputs.items()
        }
        for snippets in inputs.values():
            snippets.levels.random_(), snippets.gain.fill_(1 / 255), snippets.offset.zero_()
        set_learning_rate(learner.optimiser, task.phase.lr, step=0, steps=1, warmup=0)
        targets = torch.eye(max(class_counts), dtype=bool)[list(labels)]
        learner.step(Batch(inputs, targets, torch.tensor(datasets)))
        step.inputs = {stream: each.values() for stream, each in inputs.items()}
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

    norms = sum(isinstance(each, nn.BatchNorm2d) for each in network.modules())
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


@pytest.mark.parametrize(("datasets", "rows"), [((0, 0), [0, 1, 2]), ((1, 1), [3, 4])])
def test_one_datasets_samples_leave_the_other_heads_gradient_at_zero(one_step, datasets, rows):
    _, changes = one_step("flow", small_config(), (0, 1), datasets, (3, 2), label_smoothing=0.1)

    assert changes["head.weight"].any(dim=1).nonzero().flatten().tolist() == rows
    assert changes["head.bias"].nonzero().flatten().tolist() == rows
    assert changes["backbone.net.conv1.0.weight"].any()


@pytest.mark.parametrize("smoothing", [0, 0.2])
def test_the_multi_task_loss_is_each_heads_own_cross_entropy(one_step, smoothing):
    labels, model = (0, 2, 1, 1), small_config()
    network, _ = one_step(
        "flow",
        model,
        labels,
        (0, 0, 1, 1),
        (3, 2),
        label_smoothing=smoothing,
        layers="head",
        lr=1e-12,
    )
    _, changes = one_step(
        "flow", model, labels, (0, 0, 1, 1), (3, 2), label_smoothing=smoothing, layers="head"
    )

    logits = network.eval()(one_step.inputs)
    heads = [(logits[:2, :3], torch.tensor([0, 2])), (logits[2:, 3:], torch.tensor([1, 1]))]
    loss = sum(F.cross_entropy(*head, label_smoothing=smoothing) for head in heads) / 2
    assert_close(-changes["head.weight"], torch.autograd.grad(loss, network.head.weight)[0])


VIT = {"backbone": "test_vit"}  # It has six blocks.


def test_a_number_of_layers_trains_the_last_blocks_and_what_follows_them(one_step):
    _, changes = one_step("rgb", small_config(VIT), layers=2)

    trained = {
        name.removeprefix("backbone.net.").removeprefix("blocks.") for name in changed(changes)
    }
    assert {name.partition(".")[0] for name in trained} == {"4", "5", "norm", "head"}


def test_layer_decay_slows_each_block_against_the_next(one_step):
    _, plain = one_step("rgb", small_config(VIT))
    _, decayed = one_step("rgb", small_config(VIT), layer_decay=0.5)

    for name, depth in {
        "norm.bias": 0,
        "blocks.5.mlp.fc2.bias": 1,
        "blocks.0.mlp.fc2.bias": 6,
        "patch_embed.proj.weight": 7,
        "pos_embed": 7,
    }.items():
        ratio = decayed[f"backbone.net.{name}"].norm() / plain[f"backbone.net.{name}"].norm()
        assert ratio == pytest.approx(0.5**depth, rel=0.01)


def test_norms_biases_and_position_embeddings_do_not_decay(one_step):
    _, plain = one_step("rgb", small_config(VIT))
    _, decayed = one_step("rgb", small_config(VIT), weight_decay=0.5)

    differ = {name.split(".")[-2] for name in plain if not plain[name].equal(decayed[name])}
    assert differ == {"proj", "qkv", "fc1", "fc2", "head"}
    assert all(plain[name].equal(decayed[name]) for name in plain if name.endswith("bias"))


@pytest.mark.parametrize("layers", ["all", 2])
@pytest.mark.parametrize("backbone", ["test_vit", "test_resnet"])
def test_gradient_checkpointing_changes_nothing(one_step, backbone, layers):
    plain, recomputed = (
        one_step(
            "rgb", small_config({"backbone": backbone}), layers=layers, gradient_checkpointing=on
        )[1]
        for on in (False, True)
    )

    for name in changed(plain) - changed(plain, "num_batches_tracked"):
        assert_close(recomputed[name], plain[name])
    assert changed(recomputed) == changed(plain)


def test_synchronised_batch_norm_for_gpus_keeps_the_names_and_the_activations():
    from timm.layers import convert_sync_batchnorm

    config = small_config({"backbone": "test_efficientnet"})
    stream, inputs = (
        as_if_trained(blank_model(config, 3).stream("rgb")).eval(),
        random_inputs(config),
    )
    names, logits = list(stream.state_dict()), stream(inputs)

    convert_sync_batchnorm(stream)

    assert not any(isinstance(each, nn.BatchNorm2d) for each in stream.modules())
    assert list(stream.state_dict()) == names
    assert_close(stream.eval()(inputs), logits)


def test_the_learning_rate_rises_in_a_line_and_falls_in_a_cosine():
    optimiser = build_optimiser(nn.Linear(1, 1), "sgd", 1, 0)

    rates = [set_learning_rate(optimiser, 2, step, steps=6, warmup=1 / 3) for step in range(6)]

    assert rates == pytest.approx([1, 2, 2, 1 + math.sqrt(0.5), 1, 1 - math.sqrt(0.5)])
    assert optimiser.param_groups[0]["lr"] == rates[-1]
