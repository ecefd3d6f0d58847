import numpy as np
import pytest
from sklearn import metrics as reference

from twostream.training import metrics


def test_accuracies_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    labels = rng.choice(8, 200, p=np.arange(1, 9) / 36)
    scores = rng.normal(size=(200, 8)) + np.eye(8)[labels]
    assert metrics.accuracies(scores, labels) == pytest.approx(
        {
            "top1": reference.accuracy_score(labels, scores.argmax(1)),
            "top5": reference.top_k_accuracy_score(labels, scores, k=5),
            "mean_class": reference.balanced_accuracy_score(labels, scores.argmax(1)),
        }
    )
    expected = reference.confusion_matrix(labels, scores.argmax(1))
    np.testing.assert_array_equal(metrics.confusion_matrix(scores, labels), expected)


def test_always_guessing_the_large_class_shows_in_the_mean_class_accuracy():
    labels, scores = np.array([0] * 40 + [1] * 4), np.tile([1.0, 0, 0], (44, 1))
    assert metrics.accuracies(scores, labels) == {"top1": 40 / 44, "top5": 1, "mean_class": 0.5}


def test_a_gain_confined_to_one_group_is_within_the_noise():
    gains = np.array([1.0] * 10 + [0.0] * 90)
    by_video = metrics.paired_interval(gains, [str(at) for at in range(100)])
    assert by_video == pytest.approx((0.1, 0.1 - 1.96 * 0.03, 0.1 + 1.96 * 0.03), abs=0.012)
    assert by_video.verdict == "better"
    assert (
        metrics.paired_interval(gains, [str(at // 10) for at in range(100)]).verdict
        == "within the noise"
    )
