"""The metrics of events, against cases worked by hand and against MMAction2's evaluator."""

import json
import math

import pytest

from shared_data import DATA, needs_data
from twostream.datasets.annotation import Annotation, Event
from twostream.datasets.sample import Sample
from twostream.events import metrics
from twostream.events.steps import Detection

WHOLE = Sample("a.mp4", "", (), "a")


def compared(true, found, unlabelled=(), sample=WHOLE, seconds=20, classes=2):
    annotation = Annotation(*(tuple(Event(*e) for e in own) for own in (true, unlabelled)))
    detections = [Detection(*(*each, 1.0)[:4]) for each in found]
    return metrics.compare(sample, annotation, detections, seconds, 1.0, classes)


def test_segmental_f1_counts_each_true_event_once_and_pools_recordings():
    # The IoUs are 3/4, then 1/4 with an event that is taken, and 2/6. The last has another class.
    first = compared([(0, 4, 0), (10, 14, 0)], [(0, 3, 0), (3, 4, 0), (12, 16, 0), (10, 14, 1)])
    missed = compared([(5, 6, 1)], [])

    assert metrics.segmental_f1([first], 0.25) == pytest.approx(2 * 2 / (2 + 4))
    assert metrics.segmental_f1([first], 0.5) == pytest.approx(2 * 1 / (2 + 4))
    assert metrics.segmental_f1([first, missed], 0.25) == pytest.approx(2 * 2 / (3 + 4))


def test_an_overlap_of_exactly_the_threshold_counts():
    assert metrics.segmental_f1([compared([(0.1, 0.7, 0)], [(0.1, 0.4, 0)])], 0.5) == 1


@pytest.mark.parametrize(("off", "f1"), [(0, 1), (0.3, 1), (0.4, 0)])
def test_a_point_is_matched_as_the_second_around_it(off, f1):
    assert metrics.segmental_f1([compared([(5, 5, 0)], [(5 + off, 5 + off, 0)])], 0.5) == f1


def test_the_edit_score_compares_the_orders_of_labels():
    one_left_out = compared([(0, 1, 0), (2, 3, 1), (4, 5, 0), (6, 7, 1)], [(9, 10, 0), (11, 12, 1)])
    same = compared([(0, 1, 1)], [(15, 20, 1)])

    assert metrics.edit_score([one_left_out]) == 0.5
    assert metrics.edit_score([one_left_out, same]) == 0.75


def test_frame_scores_are_by_class_and_by_step():
    recording = compared([(0, 4, 0), (2, 6, 1)], [(1, 7, 0)], classes=3)

    first, second, absent = metrics.frame_f1([recording])
    assert (first, second) == (pytest.approx(2 * 3 / (4 + 6)), 0) and math.isnan(absent)
    # Steps 0 and 2 to 6 are wrong.
    assert metrics.frame_accuracy([recording]) == 14 / 20


def test_nothing_is_wrong_where_nobody_looked():
    recording = compared([(0, 4, 0)], [(0, 4, 0), (12, 18, 0)], unlabelled=[(10, math.inf, 0)])

    assert set(metrics.all_metrics([recording]).values()) == {1}
    other_class = compared([(0, 4, 0)], [(0, 4, 0), (12, 18, 1)], unlabelled=[(10, math.inf, 0)])
    assert metrics.segmental_f1([other_class], 0.5) == pytest.approx(2 / 3)


def test_an_event_that_runs_into_unlabelled_time_is_judged_by_the_rest():
    recording = compared([(1, 4, 0), (15, 18, 0)], [(1, 18, 0)], unlabelled=[(4, 15, 0)])

    assert [each[:2] for each in recording.found] == [(1, 4), (15, 18)]
    assert set(metrics.all_metrics([recording]).values()) == {1}


def test_a_stretch_is_judged_only_on_what_lies_within_it():
    stretch = WHOLE._replace(start=10)
    recording = compared([(0, 4, 0), (8, 12, 1)], [(5, 7, 0), (9, 12, 1)], sample=stretch)

    assert recording.true == [Event(10, 12, 1)]
    assert set(metrics.all_metrics([recording]).values()) == {1}


def test_average_precision_is_interpolated():
    found = [(0, 2, 0, 0.9), (4, 5, 0, 0.8), (6, 7, 0, 0.7), (10, 12, 0, 0.6), (14, 16, 0, 0.5)]
    recording = compared([(0, 2, 0), (10, 12, 0), (14, 16, 0), (18, 20, 0)], found)

    # The hits have the precisions 1, 2/4 and 3/5, and the second is raised to the third's.
    assert metrics.mean_average_precision([recording], 0.5) == pytest.approx((1 + 0.6 + 0.6) / 4)


@needs_data
def test_map_equals_that_of_mmaction2():
    truth = json.loads((DATA / "annotations/activitynet-truth.json").read_text())
    results = json.loads((DATA / "annotations/activitynet-results.json").read_text())["results"]
    labels = sorted({each["label"] for video in truth.values() for each in video["annotations"]})
    recordings = [
        compared(
            [(*each["segment"], labels.index(each["label"])) for each in video["annotations"]],
            [(*e["segment"], labels.index(e["label"]), e["score"]) for e in results[name[2:]]],
            seconds=1000,
        )
        for name, video in truth.items()
    ]

    values = [metrics.mean_average_precision(recordings, iou) for iou in metrics.MAP_OVERLAPS]

    expected = [0.7143, 0.7143, 0.7143, 0.6875, 0.6875, 0.5972, 0.5208, 0.5208, 0.5208, 0.5]
    assert values == pytest.approx(expected, abs=5e-5)
