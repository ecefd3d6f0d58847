"""How many events there are, how long they last, and how much of the time is labelled."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import median

from twostream.datasets.annotation import Event
from twostream.datasets.catalog import Catalog
from twostream.datasets.listing import SUBSETS
from twostream.datasets.sample import Subset


@dataclass(frozen=True)
class ClassSummary:
    events: int
    minutes: float  # Time that two of its events share counts once.
    shortest_seconds: float
    median_seconds: float
    longest_seconds: float


@dataclass(frozen=True)
class EventSummary:
    classes: dict[str, ClassSummary]
    recordings: int  # that the table mentions
    unlabelled_recordings: int
    minutes: float  # of both kinds
    event_share: float
    background_share: float  # known to hold no event
    unlabelled_share: float  # in no event, and not looked at for some class


def event_counts(catalog: Catalog) -> dict[Subset, Counter[int]]:
    """The events of each class. One that lies in two subsets counts where most of it is."""
    stretches = defaultdict(list)
    for subset, samples in catalog.subsets.items():
        for sample in samples:
            stretches[sample.video].append((sample.start, sample.end or math.inf, subset))
    counts = {subset: Counter[int]() for subset in SUBSETS}
    for video, own in stretches.items():
        for event in catalog.annotations[video].events:
            shared = [
                (min(end, event.end) - max(start, event.start), subset)
                for start, end, subset in own
                if event.meets(start, end)
            ]
            if shared:
                counts[max(shared)[1]][event.label] += 1
    return counts


def summarise_events(catalog: Catalog, unmentioned: Mapping[str, float]) -> EventSummary:
    """`unmentioned` has the seconds of each recording that the table says nothing of."""
    durations, covered = defaultdict(list), defaultdict[int, float](float)
    total = unlabelled = sum(unmentioned.values())
    in_events = 0.0
    for video, annotation in catalog.annotations.items():
        length = catalog.seconds.get(video) or annotation.last_time
        by_class = defaultdict(list)
        for event in annotation.events:
            by_class[event.label].append(event)
            durations[event.label].append(min(event.end, length) - event.start)
        for label, events in by_class.items():
            covered[label] += _seconds_covered(events, length)
        total += length
        in_events += (own := _seconds_covered(annotation.events, length))
        unlabelled += _seconds_covered(annotation.events + annotation.unlabelled, length) - own
    shares = (in_events, max(total - in_events - unlabelled, 0), unlabelled)
    return EventSummary(
        {
            catalog.classes[label]: ClassSummary(
                len(each), covered[label] / 60, min(each), median(each), max(each)
            )
            for label, each in sorted(durations.items())
        },
        len(catalog.annotations),
        len(unmentioned),
        total / 60,
        *(seconds / total if total else 0.0 for seconds in shares),
    )


def _seconds_covered(events: Iterable[Event], length: float) -> float:
    seconds = reached = 0.0
    for start, end, _ in sorted(events):
        if (end := min(end, length)) > (start := max(start, reached)):
            seconds, reached = seconds + end - start, end
    return seconds
