import math

import numpy as np
import pytest
import torch
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC
from torch.testing import assert_close

from twostream.models.config import ModelConfig
from twostream.models.features import scores_of
from twostream.models.fusions.scores import SvmScores, WeightedScores
from twostream.training import calibrate


def fused(rgb, flow, **settings):
    """Probabilities, from each stream's."""
    streams = (scores_of(torch.tensor([[each]]).log() + 3) for each in (rgb, flow))
    return WeightedScores(ModelConfig(**settings))(*streams).softmax(-1)[0].tolist()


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
    fusion = SvmScores(3)

    calibrate.fitter_for_svm(fusion, rgb, flow, labels)(torch.ones(60, dtype=bool))

    stacked = np.hstack([normalize(each[:, 0].softmax(-1)) for each in (rgb, flow)])
    margins = LinearSVC().fit(stacked, labels).decision_function(stacked)
    ours = fusion(scores_of(rgb), scores_of(flow)).numpy()
    np.testing.assert_allclose(ours / ours.std(), margins / margins.std(), atol=0.01)
    assert (ours.argmax(1) == labels.numpy()).mean() > 0.95


def test_a_class_without_validation_videos_can_still_win_the_svm():
    labels = torch.arange(20) % 2
    sure = 8 * torch.eye(3)[:, None]
    fusion = SvmScores(3)

    calibrate.fitter_for_svm(fusion, sure[labels], sure[labels], labels)(labels >= 0)

    assert fusion(scores_of(sure), scores_of(sure)).argmax(-1).tolist() == [0, 1, 2]


def test_a_temperature_makes_confidence_equal_accuracy():
    logits, labels = torch.tensor([[10.0, 0]] * 1000), torch.tensor([0] * 750 + [1] * 250)

    assert 10 * calibrate.fit_scale(logits, labels) == pytest.approx(math.log(3), abs=0.01)


def test_a_few_right_answers_do_not_make_for_certainty():
    logits, labels = torch.tensor([[1.0, 0]] * 8), torch.zeros(8, dtype=int)

    # A tenth of the belief is spread over both classes, which leaves odds of 19 to 1.
    assert calibrate.fit_scale(logits, labels) == pytest.approx(math.log(19), abs=0.01)


def test_late_cools_an_overconfident_stream_before_it_can_outvote_a_good_one():
    labels = torch.arange(200) % 2
    flow = torch.eye(2)[labels, None]  # always right, but modest
    rgb = 20 * torch.eye(2)[torch.arange(200) // 2 % 2, None]  # sure, and right half of the time
    fusion = WeightedScores(ModelConfig(fusion="late"))

    def accuracy():
        return (fusion(scores_of(rgb), scores_of(flow)).argmax(-1) == labels).float().mean()

    assert accuracy() == 0.5
    calibrate.fitter_for_late(fusion, rgb, flow, labels)(labels >= 0)
    assert accuracy() == 1


def test_cross_fitting_scores_no_video_by_a_fit_on_its_group():
    groups = [f"g{number % 7}" for number in range(21)]
    known = set()

    def fit(rows):
        known.clear()
        known.update(np.array(groups)[rows.numpy()])

    def predict(rows):
        """The first class, for a video whose group the fit has not seen but others it has."""
        unseen = [bool(known) and group not in known for group in np.array(groups)[rows.numpy()]]
        return torch.tensor([[1.0, 0] if each else [0, 1.0] for each in unseen])

    held_out = calibrate.cross_fit(fit, predict, groups)

    assert_close(held_out, torch.tensor([[1.0, 0]] * 21).log_softmax(-1))
    assert known == set(groups)
