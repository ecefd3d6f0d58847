"""The sections on the events that were found in test recordings."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from twostream.datasets.annotation import Event
from twostream.datasets.sample import Sample
from twostream.events import metrics
from twostream.events.metrics import Comparison
from twostream.events.steps import Detection, extent
from twostream.inference.evaluation import Evaluation
from twostream.inference.score_files import whole_of
from twostream.report import scores
from twostream.report.axes import clock
from twostream.report.blocks import (
    Block,
    Case,
    Figure,
    Folded,
    Gallery,
    Link,
    Links,
    Opinion,
    Rows,
    Seconds,
    Section,
    Table,
)
from twostream.report.mistakes import about_clips
from twostream.report.svg import STREAM_NAMES
from twostream.report.timeline import timeline_svg

_LEAST_IOU = metrics.F1_OVERLAPS["f1_50"]
_KINDS = ("missed", "false")
_LEAD_IN = 0.5  # seconds that a clip shows before and after its event
_OPEN_TIMELINES, _MOST_TIMELINES, _MOST_MARKS = 3, 250, 30_000


class Recording(NamedTuple):
    sample: Sample
    end: float  # seconds; that of the sample, which may be a stretch of its video
    streams: Mapping[str, Comparison]

    @property
    def whole(self) -> Comparison:
        return self.streams[whole_of(self.streams)]


class _Error(NamedTuple):
    kind: str
    recording: int
    event: Event | Detection


def sections(
    result: Evaluation, recordings: Sequence[Recording], classes: Sequence[str]
) -> list[Section]:
    errors: dict[_Error, list[str]] = {}  # with the streams that make each
    for stream in scores.own_first(recordings[0].streams):
        own = [e for at, each in enumerate(recordings) for e in _errors(at, each.streams[stream])]
        for error in sorted(own, key=lambda error: error.event.start - error.event.end):
            errors.setdefault(error, []).append(stream)
    gallery = _gallery(errors, recordings, classes)
    rows: Rows = [
        [recordings[at].sample.video, event.start, event.end, classes[event.label], kind, stream]
        for (kind, at, event), streams in errors.items()
        for stream in streams
    ]
    looking: list[Block] = [
        "A true event is missed, and a found one is false, unless the two have one class and "
        "share half of the time that they cover, as for F1@50. So an event that was found at too "
        "different times is both. Each case shows what the labels and every stream have at that "
        f"time, with the stream's probability. {about_clips('flow' in recordings[0].streams)}",
        gallery,
    ]
    columns = ["Video", "Start", "End", "Class", "Mistake", "Stream"]
    file = Table("mistakes", "", columns, rows, shown=0)
    return [
        Section("Scores", list(scores.tables(result))),
        Section("Recordings", list(_timelines(recordings, classes, gallery))),
        Section("Classes", list(_by_class(recordings, classes, gallery))),
        Section("Mistakes", [*(looking if errors else ["No event is missed or false."]), file]),
    ]


def _errors(recording: int, compared: Comparison) -> Iterator[_Error]:
    taken = metrics.match(compared.true, compared.found, _LEAST_IOU)
    for number in np.setdiff1d(np.arange(len(compared.true)), taken):
        yield _Error("missed", recording, compared.true[number])
    for number in np.flatnonzero(taken < 0):
        yield _Error("false", recording, compared.found[number])


def _gallery(
    errors: Mapping[_Error, Sequence[str]], recordings: Sequence[Recording], classes: Sequence[str]
) -> Gallery:
    final, *others = scores.own_first(recordings[0].streams)
    titles = {
        f"{kind}-by-{stream}": f"{STREAM_NAMES[stream]}: {kind} events"
        for stream in (final, *others)
        for kind in _KINDS
    }
    menu, cases, tracks = list(titles), [], [_tracks(recording) for recording in recordings]
    extents = [{who: _extents(own) for who, own in each.items()} for each in tracks]
    for (kind, at, event), streams in errors.items():
        sample, name, what = recordings[at].sample, classes[event.label], kind.title()
        filters = [f"{kind}-by-{stream}" for stream in streams]
        if final in streams:
            own = {
                f"{kind}-class-{event.label}": f"{what}: “{name}”",
                f"{kind}-in-{at}": f"{what} in {sample.id}",
            }
            titles |= own
            filters += own
        wrong = [STREAM_NAMES[stream] for stream in streams]
        opinions = []
        for who, track in tracks[at].items():
            says, score = _meanwhile(event, track, extents[at][who], classes)
            opinions.append(Opinion(who, says, False if who in wrong else None, score))
        seen = sample._replace(start=max(event.start - _LEAD_IN, 0), end=event.end + _LEAD_IN)
        cases.append(Case(seen, f"{what} “{name}” in {sample.video}", opinions, filters))
    return Gallery("mistakes", "The longest missed and false events", cases, titles, menu)


def _tracks(recording: Recording) -> dict[str, Sequence[Event | Detection]]:
    streams = recording.streams
    found = {STREAM_NAMES[name]: streams[name].found for name in scores.own_first(streams)}
    return {"True": recording.whole.true, **found}


def _extents(events: Sequence[Event | Detection]) -> np.ndarray:
    """[2,events]: their starts and ends."""
    return np.reshape([extent(each.start, each.end) for each in events], (-1, 2)).T


def _meanwhile(
    event: Event | Detection,
    track: Sequence[Event | Detection],
    extents: np.ndarray,
    classes: Sequence[str],
) -> tuple[str, float | None]:
    """What a track has for longest during the event, with its score. The same class wins."""
    (start, end), (starts, ends) = extent(event.start, event.end), extents
    shared = np.minimum(ends, end) - np.maximum(starts, start)
    if not (meeting := np.flatnonzero(shared > 0).tolist()):
        return "nothing", None
    best = track[max(meeting, key=lambda at: (track[at].label == event.label, shared[at]))]
    return f"{classes[best.label]}, {_times(best)}", getattr(best, "score", None)


def _times(event: Event | Detection) -> str:
    if event.end > event.start:
        return f"{clock(event.start)} to {clock(event.end)}"
    return f"at {clock(event.start)}"


def _timelines(
    recordings: Sequence[Recording], classes: Sequence[str], gallery: Gallery
) -> Iterator[Block]:
    yield (
        "The true events of each recording stand above those that were found. Events that overlap "
        "get a line each, a dot is an event without a duration, and pointing at one names it."
    )
    tracks = [_tracks(recording) for recording in recordings[:_MOST_TIMELINES]]
    marks = accumulate(sum(map(len, each.values())) for each in tracks)
    drawn = sum(total <= _MOST_MARKS for total in marks)
    for at, (sample, end, _) in enumerate(recordings[:drawn]):
        rows = {
            who: [(each.start, each.end, classes[each.label]) for each in own]
            for who, own in tracks[at].items()
        }
        svg = timeline_svg(rows, end, classes, sample.start)
        counts = {kind: gallery.count(f"{kind}-in-{at}") for kind in _KINDS}
        links = Links([Link(f"{n} {kind}", target) for kind, (n, target) in counts.items()])
        shown: list[Block] = [Figure(f"timeline-{at + 1}", sample.id, svg), links]
        yield from shown if at < _OPEN_TIMELINES else [Folded(sample.id, shown)]
    if drawn < len(recordings):
        yield (
            f"This page has room for {drawn} of the {len(recordings):,} timelines. "
            "“twostream detect” draws that of any recording."
        )


def _by_class(
    recordings: Sequence[Recording], classes: Sequence[str], gallery: Gallery
) -> Iterator[Table]:
    def totals(events: Sequence[Event | Detection]) -> tuple[list[int], list[float]]:
        labels = np.array([each.label for each in events], int)
        seconds = np.bincount(labels, [each.end - each.start for each in events], len(classes))
        return np.bincount(labels, minlength=len(classes)).tolist(), seconds.tolist()

    true, true_seconds = totals([event for each in recordings for event in each.whole.true])
    found, found_seconds = totals([event for each in recordings for event in each.whole.found])
    rows: Rows = [
        [
            *(name, true[c], found[c]),
            *(gallery.count(f"{kind}-class-{c}") for kind in _KINDS),
            *(Seconds(true_seconds[c]), Seconds(found_seconds[c])),
        ]
        for c, name in enumerate(classes)
    ]
    columns = ["Class", "True events", "Found events", "Missed", "False"]
    columns += ["True duration", "Found duration"]
    yield Table("events", "Counts and total durations", columns, rows)

    f1 = {
        STREAM_NAMES[name]: metrics.frame_f1([each.streams[name] for each in recordings]).tolist()
        for name in recordings[0].streams
    }
    note = "How well the moments of each class were found. A dash means neither there nor found."
    by_class = list(zip(classes, *f1.values(), strict=True))
    yield Table("classes", "Frame F1 by class", ["Class", *f1], by_class, note)
