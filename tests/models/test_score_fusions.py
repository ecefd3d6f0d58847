import math

import numpy as np
import pytest
import torch
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from twostream.models.config import ModelConfig
from twostream.models.features import Widths, scores_of
from twostream.models.fusions.base import build_fusion


def fusion_of(classes=2, **settings):
    return build_fusion(ModelConfig(**settings), Widths(0, 0), Widths(0, 0), classes)


def calibrate(fusion, rgb, flow, labels):
    summary = fusion.summarise(scores_of(rgb), scores_of(flow))
    fusion.calibrate(summary, torch.eye(rgb.shape[-1], dtype=bool)[labels])


def fit_scale(logits, labels):
    return fusion_of().objective.fit_scale(logits, torch.eye(2, dtype=bool)[labels])


def fused(rgb, flow, **settings):
    """Probabilities, from each stream's."""
    streams = (scores_of(torch.tensor([[each]]).log() + 3) for each in (rgb, flow))
    return fusion_of(**settings)(*streams).softmax(-1)[0].tolist()


def test_mean_of_probabilities():
    assert fused([0.9, 0.1], [0.3, 0.7], fusion="mean") == pytest.approx([0.6, 0.4])


def test_late_weighs_probabilities():
    probabilities = fused([0.9, 0.1], [0.3, 0.7], fusion="late", rgb_weight=0.25)

    assert probabilities == pytest.approx([0.45, 0.55])


def test_late_weighs_logits():
    first, second = fused([0.9, 0.1], [0.2, 0.8], fusion="late", rgb_weight=0.4, combine="logits")

    assert first / second == pytest.approx(9**0.4 * 0.25**0.6, rel=1e-5)


@pytest.mark.parametrize("combine", ["probabilities", "logits"])
@pytest.mark.parametrize(("weight", "expected"), [(1, [0.9, 0.1]), (0, [0.3, 0.7])])
def test_a_stream_with_all_the_weight_decides_alone(combine, weight, expected):
    probabilities = fused([0.9, 0.1], [0.3, 0.7], rgb_weight=weight, combine=combine)

    assert probabilities == pytest.approx(expected, rel=1e-5)


def streams(labels, classes):
    """Logits [N,1,classes] of a stream that always says the next class, and one that guesses."""
    torch.manual_seed(0)
    misled, guessing = torch.randn(2, len(labels), 1, classes)
    return misled + 5 * torch.eye(classes)[(labels + 1) % classes, None], guessing


def test_the_svm_is_scikit_learns_on_stacked_normalised_scores():
    labels = torch.arange(60) % 3
    rgb, flow = streams(labels, 3)
    fusion = fusion_of(3, fusion="svm")

    calibrate(fusion, rgb, flow, labels)

    stacked = np.hstack([normalize(each[:, 0].softmax(-1)) for each in (rgb, flow)])
    margins = LinearSVC().fit(stacked, labels).decision_function(stacked)
    ours = fusion(scores_of(rgb), scores_of(flow)).numpy()
    np.testing.assert_allclose(ours / ours.std(), margins / margins.std(), atol=0.01)
    assert (ours.argmax(1) == labels.numpy()).mean() > 0.95


def test_a_class_without_validation_videos_can_still_win_the_svm():
    labels = torch.arange(20) % 2
    sure = 8 * torch.eye(3)[:, None]
    fusion = fusion_of(3, fusion="svm")

    calibrate(fusion, sure[labels], sure[labels], labels)

    assert fusion(scores_of(sure), scores_of(sure)).argmax(-1).tolist() == [0, 1, 2]


def test_a_temperature_makes_confidence_equal_accuracy():
    logits, labels = torch.tensor([[10.0, 0]] * 1000), torch.tensor([0] * 750 + [1] * 250)

    assert 10 * fit_scale(logits, labels) == pytest.approx(math.log(3), abs=0.01)


def test_a_few_right_answers_do_not_make_for_certainty():
    logits, labels = torch.tensor([[1.0, 0]] * 8), torch.zeros(8, dtype=int)

    # A tenth of the belief is spread over both classes, which leaves odds of 19 to 1.
    assert fit_scale(logits, labels) == pytest.approx(math.log(19), abs=0.01)


def test_late_cools_an_overconfident_stream_before_it_can_outvote_a_good_one():
    labels = torch.arange(200) % 2
    flow = torch.eye(2)[labels, None]  # always right, but modest
    rgb = 20 * torch.eye(2)[torch.arange(200) // 2 % 2, None]  # sure, and right half of the time
    fusion = fusion_of(fusion="late")

    def accuracy():
        return (fusion(scores_of(rgb), scores_of(flow)).argmax(-1) == labels).float().mean()

    assert accuracy() == 0.5
    calibrate(fusion, rgb, flow, labels)
    assert accuracy() == 1
