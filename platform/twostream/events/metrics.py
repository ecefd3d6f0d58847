"""How well found events agree with the true ones."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from twostream.datasets.annotation import Annotation, Event
from twostream.datasets.sample import Sample
from twostream.events.steps import (
    UNLABELLED,
    Detection,
    extent,
    step_count,
    step_targets,
    steps_between,
    within,
)

F1_OVERLAPS = {"f1_10": 0.1, "f1_25": 0.25, "f1_50": 0.5}
MAP_OVERLAPS = tuple(np.linspace(0.5, 0.95, 10).round(2).tolist())


class Comparison(NamedTuple):
    """One recording's true and found events, and both as steps."""

    true: list[Event]
    found: list[Detection]
    true_steps: np.ndarray  # int8 [steps,classes]
    found_steps: np.ndarray


def compare(
    sample: Sample,
    annotation: Annotation,
    found: Iterable[Detection],
    seconds: float,
    step: float,
    classes: int,
) -> Comparison:
    """Within the sample's span. What was found is cut where nobody looked, as the truth is."""
    count, end = step_count(seconds, step), min(sample.end or seconds, seconds)
    targets = step_targets(annotation, step, count, classes)

    def labelled_parts(event: Detection) -> Iterator[Detection]:
        steps = steps_between(event.start, event.end, step, count)
        is_labelled = targets[steps.start : steps.stop, event.label] != UNLABELLED
        edges = steps.start + np.flatnonzero(np.diff(is_labelled, prepend=False, append=False))
        for first, stop in edges.reshape(-1, 2).tolist():
            yield event._replace(
                start=event.start if first == steps.start else round(first * step, 3),
                end=event.end if stop == steps.stop else round(stop * step, 3),
            )

    judged = sorted(p for each in within(found, sample.start, end) for p in labelled_parts(each))
    as_events = Annotation(tuple(Event(*each[:3]) for each in judged))
    own = steps_between(sample.start, end, step, count)
    rows = slice(own.start, own.stop)
    true = within(annotation.events, sample.start, end)
    return Comparison(
        true, judged, targets[rows], step_targets(as_events, step, count, classes)[rows]
    )


def match(true: Sequence[Event], found: Sequence[Detection], least_iou: float) -> np.ndarray:
    """[found]: the index of the true event that each takes in its turn, or -1 if it is false."""
    taken = np.full(len(found), -1)
    starts, ends = np.reshape([extent(each.start, each.end) for each in true], (-1, 2)).T
    free = np.array([each.label for each in true], int)  # A matched event's label becomes -1.
    for number, each in enumerate(found if true else ()):
        start, end = extent(each.start, each.end)
        shared = np.minimum(ends, end) - np.maximum(starts, start)
        ious = (free == each.label) * shared / (np.maximum(ends, end) - np.minimum(starts, start))
        if ious[best := ious.argmax()] >= least_iou - 1e-9:
            taken[number], free[best] = best, -1
    return taken


def segmental_f1(recordings: Sequence[Comparison], least_iou: float) -> float:
    right = sum((match(each.true, each.found, least_iou) >= 0).sum() for each in recordings)
    events = sum(len(each.true) + len(each.found) for each in recordings)
    return float(2 * right / events) if events else 1.0


def edit_score(recordings: Sequence[Comparison]) -> float:
    """The mean over recordings of how alike the true and the found order of labels are."""
    orders = [[[e.label for e in own] for own in (each.true, each.found)] for each in recordings]
    return float(np.mean([Levenshtein.normalized_similarity(*pair) for pair in orders]))


def frame_f1(recordings: Sequence[Comparison]) -> np.ndarray:
    """[classes], over the labelled steps. A class that is neither there nor found has NaN."""
    true, found = _steps(recordings)
    with np.errstate(invalid="ignore"):
        return 2 * ((true == 1) & found).sum(0) / ((true == 1).sum(0) + found.sum(0))


def frame_accuracy(recordings: Sequence[Comparison]) -> float:
    """The share of labelled steps at which every class is right."""
    true, found = _steps(recordings)
    is_right = ((true == 1) == found).all(1)[(true != UNLABELLED).any(1)]
    return float(is_right.mean()) if len(is_right) else 1.0


def mean_average_precision(recordings: Sequence[Comparison], least_iou: float) -> float:
    """With interpolated precision, over the classes that have true events, as ActivityNet does."""
    ranked: list[tuple[float, int, bool]] = []
    for each in recordings:
        found = sorted(each.found, key=lambda event: -event.score)
        is_right = match(each.true, found, least_iou) >= 0
        ranked += [(e.score, e.label, right) for e, right in zip(found, is_right, strict=True)]
    ranked.sort(key=lambda row: -row[0])
    true_labels = [event.label for each in recordings for event in each.true]
    averages = []
    for label, count in zip(*np.unique(true_labels, return_counts=True), strict=True):
        hits = np.array([right for _, own, right in ranked if own == label], bool)
        precision = hits.cumsum() / np.arange(1, len(hits) + 1)
        averages.append(np.maximum.accumulate(precision[::-1])[::-1][hits].sum() / count)
    return float(np.mean(averages or [0]))


def choosing_metrics(recordings: Sequence[Comparison]) -> dict[str, float]:
    """Those whose mean a sweep maximises."""
    by_class = frame_f1(recordings)
    known = by_class[~np.isnan(by_class)]
    segmental = {name: segmental_f1(recordings, iou) for name, iou in F1_OVERLAPS.items()}
    return segmental | {"frame_f1": float(known.mean()) if len(known) else 1.0}


def all_metrics(recordings: Sequence[Comparison]) -> dict[str, float]:
    precisions = [mean_average_precision(recordings, iou) for iou in MAP_OVERLAPS]
    return choosing_metrics(recordings) | {
        "frame_accuracy": frame_accuracy(recordings),
        "edit": edit_score(recordings),
        "map_50": precisions[0],
        "map": float(np.mean(precisions)),
    }


def _steps(recordings: Sequence[Comparison]) -> tuple[np.ndarray, np.ndarray]:
    """The targets [steps,classes], and where a class was found that is labelled there."""
    true = np.concatenate([each.true_steps for each in recordings])
    found = np.concatenate([each.found_steps for each in recordings]) == 1
    return true, found & (true != UNLABELLED)
