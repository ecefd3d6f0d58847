import numpy as np
import pytest
from sklearn import metrics as reference

from twostream.objectives import MULTI_LABEL, SINGLE_LABEL, metrics
from twostream.objectives.intervals import paired_interval, standard_error


def test_accuracies_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    labels = rng.choice(8, 200, p=np.arange(1, 9) / 36)
    targets = np.eye(8, dtype=bool)[labels]
    scores = rng.normal(size=(200, 8)) + targets
    assert SINGLE_LABEL.metrics(scores, targets) == pytest.approx(
        {
            "top1": reference.accuracy_score(labels, scores.argmax(1)),
            "top5": reference.top_k_accuracy_score(labels, scores, k=5),
            "mean_class": reference.balanced_accuracy_score(labels, scores.argmax(1)),
        }
    )
    expected = reference.confusion_matrix(labels, scores.argmax(1))
    np.testing.assert_array_equal(metrics.confusion_matrix(scores, targets), expected)


def test_always_guessing_the_large_class_shows_in_the_mean_class_accuracy():
    labels, scores = np.array([0] * 40 + [1] * 4), np.tile([1.0, 0, 0], (44, 1))
    assert SINGLE_LABEL.metrics(scores, np.eye(3, dtype=bool)[labels]) == {
        "top1": 40 / 44,
        "top5": 1,
        "mean_class": 0.5,
    }


@pytest.fixture
def several():
    """Logits with ties, and targets."""
    rng = np.random.default_rng(0)
    targets = rng.random((200, 4)) < [0.05, 0.2, 0.5, 0.9]
    return (rng.normal(size=(200, 4)) + targets).round(1), targets


def test_map_and_macro_f1_agree_with_scikit_learn_over_the_classes_that_occur(several):
    logits, targets = several
    thresholds = [0.3, 0.6, 0.7, 0.8]
    absent = [(0, 0), (0, 1)]

    found = MULTI_LABEL.metrics(np.pad(logits, absent), np.pad(targets, absent), [*thresholds, 0.1])

    called = 1 / (1 + np.exp(-logits)) >= thresholds
    assert found["map"] == pytest.approx(reference.average_precision_score(targets, logits))
    assert found["macro_f1"] == pytest.approx(reference.f1_score(targets, called, average="macro"))


@pytest.mark.parametrize("scale", [1, 8])
def test_no_threshold_gives_a_better_f1_than_the_chosen_one(several, scale):
    logits, targets = several[0] * scale, several[1]

    found = metrics.f1_scores(logits, targets, metrics.best_thresholds(logits, targets))

    for column, is_true, f1 in zip(logits.T, targets.T, found, strict=True):
        precision, recall, _ = reference.precision_recall_curve(is_true, column)
        assert f1 == pytest.approx((2 * precision * recall / (precision + recall + 1e-12)).max())


def test_a_threshold_lies_half_way_and_is_even_for_a_class_with_no_samples():
    logits, targets = np.array([[3.0, 1], [-1, 2]]), np.array([[True, False], [False, False]])
    assert metrics.best_thresholds(logits, targets) == pytest.approx([1 / (1 + np.exp(-1)), 0.5])


def test_a_rank_counts_the_wrong_classes_before_the_last_true_one():
    targets = np.array([[1, 1, 0, 0], [1, 0, 1, 0], [0, 0, 0, 1], [0, 1, 0, 0]], bool)
    scores = np.array([[4, 3, 2, 1]] * 3 + [[0, 0, 0, 0]])
    assert metrics.ranks(scores, targets).tolist() == [0, 1, 3, 1]


def test_the_standard_error_of_equal_groups_is_that_of_their_means():
    means = np.array([0.3, -0.1, 0.5, 0.2])
    error = standard_error(np.repeat(means, 5), np.repeat(list("abcd"), 5))
    assert error == pytest.approx(means.std(ddof=1) / 2)


def test_a_gain_confined_to_one_group_is_within_the_noise():
    gains = np.array([1.0] * 10 + [0.0] * 90)
    by_video = paired_interval(gains, [str(at) for at in range(100)])
    assert by_video == pytest.approx((0.1, 0.1 - 1.96 * 0.03, 0.1 + 1.96 * 0.03), abs=0.012)
    assert by_video.verdict == "better"
    assert (
        paired_interval(gains, [str(at // 10) for at in range(100)]).verdict == "within the noise"
    )
