"""What a sweep proposes and chooses, on cached features whose truth is known."""

from collections import Counter

import pytest
import torch

from twostream.models.features import Features
from twostream.recipes.loading import load_recipe
from twostream.search.outcomes import Outcome, choose, trial_name
from twostream.search.proposals import Proposer
from twostream.stages.sweep.cached import BASELINES
from twostream.training.cached import CachedFeatures
from twostream.training.fit_fusion import FusionFitter


def proposer(*overrides):
    return Proposer(load_recipe("hybrid", overrides).search_space(), seed=0)


def outcome(name, fusion, losses):
    params = {"model.fusion": fusion}
    return Outcome(
        name=name,
        params=params,
        log_loss=sum(losses) / len(losses),
        top_k=[1],
        sample_losses=losses,
    )


def test_every_fusion_gets_a_fair_share_unless_one_is_pinned():
    five = ("late", "concat", "cross_attention", "weighted", "gated")
    assert Counter(proposer("sweep.trials=100").fusions) == dict.fromkeys(five, 20)
    assert proposer("sweep.trials=3", "model.fusion=gated").fusions == ["gated"] * 3
    assert proposer("model.fusion=svm").fusions == ["svm"]


def test_a_key_that_the_recipe_sets_is_not_searched():
    assert set(proposer("model.fusion=late", "model.combine=logits").propose(0, {})) == {
        "model.fusion",
        "model.rgb_weight",
    }


def test_proposals_close_in_and_ignore_trials_that_may_still_be_running():
    search, outcomes = proposer("model.fusion=late", "sweep.trials=40"), {}
    for number in range(40):
        params = search.propose(number, outcomes)
        assert params == search.propose(number, {n: outcomes[n] for n in search.waits_for(number)})
        loss = abs(params["model.rgb_weight"] - 0.3)
        outcomes[number] = Outcome(name="trial-", params=params, log_loss=loss, top_k=[1])
    later = sorted(each.log_loss for each in list(outcomes.values())[20:])
    assert later[10] < 0.15  # the median of random guesses is 0.25


def test_a_head_must_beat_the_scores_by_more_than_the_noise():
    late = outcome("trial-0", "late", [0.5, 0.1, 0.5, 0.1])
    lucky = outcome("trial-1", "gated", [0.1, 0.45, 0.1, 0.45])
    better = outcome("trial-1", "gated", [0.4, 0.0, 0.4, 0.05])
    assert choose([late, lucky], list("abcd")) == late
    assert choose([late, better], list("abcd")) == better


def test_the_clips_of_one_group_are_one_piece_of_evidence():
    late = outcome("trial-0", "late", [0.5] * 40)
    gated = outcome("trial-1", "gated", [0.2] * 20 + [0.6] * 20)  # a mean gain of 0.1
    assert choose([late, gated], [str(clip) for clip in range(40)]) == gated  # +- 0.03
    assert choose([late, gated], ["a"] * 20 + ["b"] * 20) == late  # +- 0.2
    assert choose([late, gated], ["a"] * 40) == late


def cache(good, count, trained_on):
    """The noisy stream is as sure of itself as the good one, and right on what it trained on."""
    labels = torch.arange(count) % 5
    truth = torch.eye(5)[labels][:, None]  # [videos,1,classes]
    signal = 3 * (torch.randn(truth.shape) + 2.2 * truth)
    noise = 3 * (torch.randn(truth.shape) + 2.2 * truth * trained_on)
    streams = {"rgb": noise, "flow": noise} | {good: signal}
    features = {name: Features(each, each, each[:, :, None]) for name, each in streams.items()}
    return CachedFeatures(
        features, truth[:, 0].bool(), torch.arange(count) // 2, torch.arange(count)
    )


@pytest.mark.parametrize("good", ["rgb", "flow"])
def test_a_stream_of_noise_gets_almost_no_weight(good):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    recipe = load_recipe("hybrid", ["sweep.trials=20", "model.width=16", "sweep.head.min_steps=60"])
    train, held_out = cache(good, 100, True), cache(good, 200, False)

    def fit(name, params):
        tried = recipe.override(params)
        fitter = FusionFitter(tried.model, tried.sweep.head, None, 0, train, held_out)
        fusion, scores = fitter.validate()
        labels = torch.arange(200) % 5
        losses = torch.nn.functional.nll_loss(scores, labels, reduction="none").tolist()
        top1 = (scores.argmax(1) == labels).float().mean().item()
        found = {"params": params, "top_k": [top1], "rgb_weight": fusion.rgb_weight()}
        return outcome(name, params["model.fusion"], losses).model_copy(update=found)

    search, outcomes = Proposer(recipe.search_space(), 0), {}
    for number in range(20):
        outcomes[number] = fit(trial_name(number), search.propose(number, outcomes))
    baselines = {name: fit(name, params) for name, params in BASELINES.items()}
    winner, alone = (
        choose([*baselines.values(), *outcomes.values()], held_out.groups.tolist()),
        baselines[f"{good}-alone"],
    )
    assert winner.metrics[f"weight/{good}"] > 0.9
    assert winner.log_loss <= alone.log_loss
    assert baselines["average"].top_k[0] < alone.top_k[0]


def test_without_a_flow_stream_a_whole_training_searches_the_rate_that_it_uses(tmp_path):
    (tmp_path / "a.yaml").write_text("model: {flow: null}\nsweep: {mode: end_to_end}")
    (space,) = load_recipe(str(tmp_path / "a.yaml")).search_space().by_fusion.values()
    assert list(space) == ["train.rgb.lr"]
