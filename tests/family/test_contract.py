"""What every recipe and every fusion must do. A new one is tested without a line added here."""

import pytest
import torch
from torch.testing import assert_close

from family.reduced import CLASSIFIERS, RECIPES, distinct_models
from models.small import random_inputs, save, small_config
from twostream.models.fusion_specs import FUSIONS
from twostream.models.saved import read_model
from twostream.models.two_stream import blank_model
from twostream.recipes.loading import load_recipe, shipped_recipes

_RAFT = {"weights": "scratch", "iterations": 1}
MODELS = {
    **distinct_models(),
    **{name: small_config(fusion=name, segments=2) for name in FUSIONS},
    **{
        f"{name} end to end": small_config(fusion=name, end_to_end=True)
        for name in FUSIONS
        if FUSIONS[name].end_to_end == "optional"
    },
    **{
        f"{name} over time, two towers": small_config(
            fusion=name, towers=2, segments=2, temporal="auto"
        )
        for name in FUSIONS
        if FUSIONS[name].end_to_end == "always"
    },
    **{
        f"{name} flow network": small_config(
            flow={"size": 128, "length": 1, "network": _RAFT | {"trainable": trainable}}
        )
        for name, trainable in (("frozen", False), ("fine-tuned", True))
    },
}


def assert_trainable(network, logits):
    """A parameter without a gradient would leave data-parallel workers waiting for it."""
    loss = torch.nn.functional.cross_entropy(logits, torch.tensor([0, 2]))
    assert loss.isfinite()
    trainable = {name: each for name, each in network.named_parameters() if each.requires_grad}
    if trainable:
        gradients = torch.autograd.grad(loss, trainable, allow_unused=True)
        assert [name for name, each in gradients.items() if each is None] == []
        assert all(each.sum().isfinite() for each in gradients.values())


def case(name, config):
    """Dense layers do not shrink with the input, so VGG and the repeats of CNN-M are slow."""
    backbone = config.rgb.backbone
    is_slow = backbone.startswith("vgg") or (backbone == "cnn_m" and name.startswith("study-"))
    return pytest.param(config, id=name, marks=[pytest.mark.slow] * is_slow)


@pytest.mark.parametrize("config", [case(*each) for each in MODELS.items()])
def test_contract(config, tmp_path):
    torch.manual_seed(0)
    model, inputs = blank_model(config, classes=3).train(), random_inputs(config)

    for network in filter(None, [*model.streams.values(), model.joint]):
        assert_trainable(network, network(inputs))
    if model.fusion:
        assert_trainable(model.fusion, model(inputs)["fused"])

    folder = save(model, tmp_path)
    loaded, card = read_model(folder)
    (folder / "model.safetensors").delete()  # VGG's is 2 GB
    with torch.no_grad():
        scores = model.eval()(inputs)
        assert_close(loaded(inputs), scores, rtol=0, atol=0)
    assert card.model == config
    assert list(scores) == (["rgb", "flow", "fused"] if config.flow else ["rgb"])
    for each in scores.values():
        assert_close(each.exp().sum(-1), torch.ones(2))


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_opens_with_its_command(name):
    first_line = shipped_recipes()[name].read_text().splitlines()[0]

    assert first_line.split()[:4] in (["#", "twostream", verb, name] for verb in ("run", "study"))


@pytest.mark.parametrize("name", [name for name in CLASSIFIERS if load_recipe(name).model.flow])
def test_any_fusion_can_be_asked_of_any_recipe_with_flow(name):
    for fusion in FUSIONS:
        recipe = load_recipe(name, [f"model.fusion={fusion}", "model.end_to_end=false"])

        assert list(recipe.search_space().by_fusion) == [fusion]
