"""Heads and fusions fitted to cached features whose truth is known."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from twostream.models.config import ModelConfig
from twostream.models.features import Features
from twostream.models.fusion_specs import FUSIONS
from twostream.objectives import OBJECTIVES
from twostream.training.cached import CachedFeatures, out_of_fold
from twostream.training.config import HeadConfig, TrainConfig
from twostream.training.fit_fusion import FusionFitter
from twostream.training.fit_head import HeadFitter
from twostream.training.task import Task, TaskDataset


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def one_hot(labels):
    return torch.nn.functional.one_hot(labels).bool()


def fitter(pooled, targets, groups=None, tokens=None, **settings):
    """For pooled features [N,D], and for an attentive head tokens [N,P,D]."""
    count, head = len(pooled), "linear" if tokens is None else "attentive"
    tokens = torch.empty(count, 0, 1) if tokens is None else tokens
    stream = Features(torch.empty(count, 1, 0), pooled[:, None], tokens[:, None].half())
    groups = torch.arange(count) if groups is None else groups
    objective = OBJECTIVES["multi_label" if targets.sum(1).max() > 1 else "single_label"]
    task = Task(
        name="rgb",
        folder=None,
        initial_weights=[],
        model=ModelConfig(rgb={"head": head}),
        config=TrainConfig(**{"optimiser": "lbfgs"} | settings),
        seed=0,
        datasets=[TaskDataset(None, objective, targets.shape[1])],
        train=[],
        validation=[],
    )
    return HeadFitter(task, CachedFeatures({"rgb": stream}, targets, groups, torch.arange(count)))


def correlated(targets, width):
    """Like a backbone's: a few strong directions, many weak ones, and unequal means and scales."""
    latent = torch.randn(len(targets), 200) + 0.4 * targets.float() @ torch.randn(
        targets.shape[1], 200
    )
    features = latent / torch.arange(1, 201) ** 0.7 @ torch.randn(200, width)
    return (features + 0.1 * torch.randn_like(features) + 3) * torch.rand(width).add(0.1)


def accuracy(logits, targets):
    return (logits.argmax(-1) == targets.byte().argmax(-1)).float().mean()


@pytest.mark.parametrize("penalty", [1, 100])
@pytest.mark.parametrize(("count", "width"), [(230, 1280), (400, 20)])
@pytest.mark.parametrize("is_multi_label", [False, True])
def test_lbfgs_is_scikit_learns_standardised_logistic_regression(
    is_multi_label, count, width, penalty
):
    labels = torch.arange(2 * count) % 10
    targets = torch.rand(2 * count, 4) < 0.4 if is_multi_label else one_hot(labels)
    seen, fresh = correlated(targets, width).split(count)

    logits = fitter(seen, targets[:count], l2=[penalty]).fit()(fresh).detach()

    regression = LogisticRegression(C=1 / penalty, tol=1e-7, max_iter=5000)
    reference = make_pipeline(
        StandardScaler(), OneVsRestClassifier(regression) if is_multi_label else regression
    ).fit(seen.double().numpy(), (targets if is_multi_label else labels)[:count].numpy())
    # Ours also has a temperature, which is taken out here.
    theirs = torch.from_numpy(reference.decision_function(fresh.double().numpy())).float()
    logits = logits * theirs.norm() / logits.norm()
    ours = logits.sigmoid() if is_multi_label else logits.softmax(-1)
    np.testing.assert_allclose(ours, reference.predict_proba(fresh.double().numpy()), atol=0.02)


@pytest.mark.parametrize(
    "settings",
    [{}, {"loss": "torch.nn:CrossEntropyLoss"}, {"optimiser": "adamw", "lr": 0.05}],
    ids=["lbfgs", "a plug-in loss that averages", "adamw"],
)
def test_held_out_logits_know_nothing_of_their_own_group(settings):
    """The features say which group a clip is from, and nothing else about its class."""
    groups = torch.arange(120) // 3
    targets, pooled = one_hot(groups % 4), torch.randn(40, 200)[groups]
    head = fitter(pooled, targets, groups, **settings)

    assert accuracy(head.fit()(pooled), targets) == 1
    assert accuracy(head.held_out_logits(), targets) < 0.5


def test_a_head_is_as_sure_as_it_is_right_on_unseen_samples():
    """Without its temperature, so strong a penalty would leave it far too unsure."""
    labels = torch.arange(2200) % 2
    pooled = torch.randn(2200, 400) + 0.15 * labels[:, None]
    targets = torch.eye(2, dtype=torch.bool)[labels]
    head = fitter(pooled[:200], targets[:200], l2=[300]).fit()
    confidence, guesses = head(pooled[200:]).detach().softmax(-1).max(-1)
    accuracy = (guesses == labels[200:]).float().mean()
    assert 0.7 < accuracy < 0.93 and abs(confidence.mean() - accuracy) < 0.06


def test_folds_are_of_like_size_when_groups_are_not():
    groups = torch.arange(10).repeat_interleave(torch.tensor([9, 1, 8, 2, 7, 3, 6, 4, 5, 5]))
    folds = fitter(torch.zeros(50, 1), one_hot(groups * 0), groups).features.folds
    assert folds.bincount().tolist() == [10] * 5


def test_folds_keep_groups_whole_and_hold_some_of_every_class():
    groups = torch.randperm(60) // 3
    folds = fitter(torch.zeros(60, 1), one_hot(groups % 4), groups).features.folds

    assert len(set(zip(groups.tolist(), folds.tolist(), strict=True))) == 20
    assert len(set(zip((groups % 4).tolist(), folds.tolist(), strict=True))) == 4 * 5

    def predict(fit, held):
        assert fit.equal(~held)
        return held.nonzero()[:, 0]

    assert out_of_fold(predict, folds).tolist() == list(range(60))


def test_the_spans_of_a_single_recording_still_get_held_out_logits():
    targets = one_hot(torch.arange(30) % 3)
    head = fitter(5 * targets + torch.randn(30, 3), targets, torch.zeros(30, dtype=int))

    assert accuracy(head.held_out_logits(), targets) == 1


@pytest.mark.parametrize("labels", [[0, 1, 2], [0] * 10 + [1] * 10 + [2]])
def test_a_class_with_one_sample_is_learned_though_a_fold_lacks_it(labels):
    targets = one_hot(torch.tensor(labels))
    pooled = targets.float() @ torch.randn(3, 300) + 0.3 * torch.randn(len(labels), 300)
    head = fitter(pooled, targets)

    assert accuracy(head.fit()(pooled), targets) == 1
    assert head.held_out_logits().isfinite().all()


def test_a_feature_that_was_constant_in_training_is_ignored():
    targets = one_hot(torch.arange(70) % 7 % 3)
    pooled = torch.cat([targets + torch.randn(70, 3), torch.tensor([[0, 3.3, 77.7]] * 70)], dim=1)

    assert fitter(pooled, targets).fit().weight[:, 3:].abs().max() < 1e-3


def test_the_attentive_head_finds_what_the_mean_of_the_tokens_hides():
    """One marked token shows the class, and another cancels it."""
    targets, tokens = one_hot(torch.arange(400) % 2), 0.15 * torch.randn(400, 6, 8)
    signs = 2 * targets[:, 0] - 1
    tokens[:, 0, 0] += 2
    tokens[:, 0, 1] += signs
    tokens[:, 1, 1] -= signs
    pooled, seen, fresh = tokens.mean(1), slice(200), slice(200, None)

    linear = fitter(pooled[seen], targets[seen]).fit()
    attentive = fitter(pooled[seen], targets[seen], tokens=tokens[seen], optimiser="adamw").fit()

    assert accuracy(linear(pooled[fresh]), targets[fresh]) < 0.65
    assert accuracy(attentive(pooled[None, fresh], tokens[None, fresh])[0], targets[fresh]) > 0.95


def two_streams(objective):
    """RGB knows the colour and flow the direction. A class is a pair, or each is a label."""
    colour, direction = one_hot(torch.arange(80) % 2), one_hot(torch.arange(80) // 2 % 2)
    if objective == "multi_label":
        targets, unknown = torch.cat([colour, direction], 1), torch.zeros(80, 2)
        known = torch.cat([2 * colour - 1, unknown], 1), torch.cat([unknown, 2 * direction - 1], 1)
    else:
        targets, known = (
            one_hot(torch.arange(80) % 4),
            (colour.repeat(1, 2), direction.repeat_interleave(2, 1)),
        )
    logits = [4 * each[:, None] + 0.3 * torch.randn(80, 2, 4) for each in known]
    rgb, flow = (Features(each, each, each[:, :, None].half()) for each in logits)
    return CachedFeatures(
        {"rgb": rgb, "flow": flow}, targets, torch.arange(80) // 4, torch.arange(80)
    )


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("cross_validates", [False, True])
@pytest.mark.parametrize("name", [n for n in FUSIONS if FUSIONS[n].end_to_end != "always"])
def test_every_fusion_learns_what_neither_stream_knows_alone(name, cross_validates, objective):
    train, held_out, test = (two_streams(objective) for _ in range(3))
    model = ModelConfig(fusion=name, objective=objective, width=16, dropout=0)
    head = HeadConfig(min_steps=40, lr=0.02)
    fusions = FusionFitter(model, head, None, 0, None if cross_validates else train, held_out)

    _, validated = fusions.validate()
    finished = fusions.finish(held_out if cross_validates else None)
    tested = finished(*next(test.in_order(with_tokens=True)).values()).detach()

    for scores in (validated, tested):
        assert OBJECTIVES[objective].metrics(scores.numpy(), test.targets.numpy())["top1"] > 0.95
