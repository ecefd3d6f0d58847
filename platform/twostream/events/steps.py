"""Events on a recording's steps. Step k lasts from k to k + 1 times `events.step` seconds."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from twostream.datasets.annotation import Annotation, Event
from twostream.events.config import ClassTraits

UNLABELLED = -1
POINT_SECONDS = 1.0  # A point event is learned and matched as a stretch this long around it.
_SLOPPY_OVERLAP = 0.1  # Ends that were marked by hand overlap a little without meaning to.


class Detection(NamedTuple):
    start: float  # seconds; the same as the end for a point event
    end: float
    label: int
    score: float  # the class's mean probability meanwhile


E = TypeVar("E", Event, Detection)


def within(events: Iterable[E], start: float, end: float) -> list[E]:
    """The events of a stretch, cut at its ends."""
    return [
        each._replace(start=max(each.start, start), end=min(each.end, end))
        for each in events
        if (each.start < end and each.end > start) or start <= each.start == each.end <= end
    ]


def step_count(seconds: float, step: float) -> int:
    return max(math.ceil(seconds / step - 1e-6), 1)


def steps_between(start: float, end: float | None, step: float, count: int) -> range:
    """The steps whose middles lie in the stretch, or else the one that holds it."""
    end = count * step if end is None else min(end, count * step)
    first, stop = max(math.ceil(start / step - 0.5), 0), math.ceil(end / step - 0.5)
    if first < stop:
        return range(first, stop)
    holder = min(max(math.floor((start + end) / 2 / step), 0), count - 1)
    return range(holder, holder + 1)


def extent(start: float, end: float) -> tuple[float, float]:
    return (start, end) if end > start else (start - POINT_SECONDS / 2, end + POINT_SECONDS / 2)


def step_targets(annotation: Annotation, step: float, count: int, classes: int) -> np.ndarray:
    """int8 [steps,classes]: 1 where a class is present, 0 where it is absent, or UNLABELLED."""
    targets = np.zeros((count, classes), np.int8)
    for value, events in ((UNLABELLED, annotation.unlabelled), (1, annotation.events)):
        for event in events:
            steps = steps_between(*extent(event.start, event.end), step, count)
            targets[steps.start : steps.stop, event.label] = value
    return targets


def labelled_steps(targets: np.ndarray, steps: range) -> np.ndarray:
    """Those of the steps at which some class is labelled, or all of them if there are none."""
    labelled = np.flatnonzero((targets[steps.start : steps.stop] != UNLABELLED).any(1))
    return steps.start + (labelled if len(labelled) else np.arange(len(steps)))


def class_traits(
    events: Iterable[Event], targets: Sequence[np.ndarray], classes: int
) -> tuple[ClassTraits, ...]:
    """From the events of some recordings, and their targets [steps,classes]."""
    seconds: list[list[float]] = [[] for _ in range(classes)]
    for event in events:
        seconds[event.label].append(event.end - event.start)
    medians = np.array([np.median(own or [0]) for own in seconds])
    present = (np.concatenate(targets) == 1) & (medians > 0)
    shared = present[present.sum(1) > 1].sum(0) / present.sum(0).clip(min=1)
    return tuple(
        ClassTraits(median_seconds=median, overlaps=not median or share > _SLOPPY_OVERLAP)
        for median, share in zip(medians.tolist(), shared.tolist(), strict=True)
    )
