"""From the rows of a table of times to recordings, each with its events."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, pairwise

from twostream.datasets.annotation import Annotation, Event
from twostream.datasets.files import VideoFiles
from twostream.datasets.listing import SUBSETS, Row
from twostream.datasets.sample import Subset
from twostream.errors import InputError

# An event may end this far past its video: the larger of some seconds and a share of its length.
_SLACK_SECONDS, _SLACK_SHARE = 2.0, 0.01
_POINT_SLACK_SECONDS = 0.1
_ROUNDING_SECONDS = 0.002


def annotations_of(
    rows: Iterable[Row], classes: Sequence[str], seconds: Mapping[str, float]
) -> dict[str, Annotation]:
    """By video. `seconds` has the videos' lengths, as far as they are known."""
    numbers = {name: number for number, name in enumerate(classes)}
    annotations = {}
    for video, own in _by_video(rows).items():
        events: set[Event] = set()
        unlabelled: set[Event] = set()
        for row in own:
            labels = [numbers[name] for name in row.labels if name in numbers]
            length = seconds.get(video, math.inf)
            if row.is_unlabelled and row.start >= length - _ROUNDING_SECONDS:
                continue
            span = _inside(row, length)
            (unlabelled if row.is_unlabelled else events).update(Event(*span, n) for n in labels)
        annotations[video] = Annotation(tuple(sorted(events)), tuple(sorted(unlabelled)))
    return annotations


def recording_lengths(rows: Sequence[Row], files: VideoFiles) -> dict[str, float]:
    """In seconds. Where the container's figure would rule an event out, the frames are counted."""
    seconds = files.durations({row.path for row in rows})
    for video in {row.path for row in rows if _is_outside(row, seconds.get(row.path, math.inf))}:
        seconds[video] = max([seconds[video], *files.frame_borders(video)[-1:]])
    return seconds


def _is_outside(row: Row, length: float) -> bool:
    if row.is_unlabelled:
        return False
    if row.start == row.end:
        return row.start > length + _POINT_SLACK_SECONDS
    return row.start >= length or (row.end or 0) > length + max(
        _SLACK_SECONDS, _SLACK_SHARE * length
    )


def _inside(row: Row, length: float) -> tuple[float, float]:
    if _is_outside(row, length):
        bound = f"starts at {row.start:g}" if row.start >= length else f"ends at {row.end:g}"
        is_whole = not (row.start % 1 or (row.end or 0) % 1)
        raise InputError(
            f"{row.origin}: the {'event' if row.labels else 'table'} {bound} s, but {row.path!r} "
            f"lasts {length:.6g} s."
            + " If the times count frames or milliseconds, set data.time_unit to that."
            * is_whole
        )
    return min(row.start, length), math.inf if row.end is None else min(row.end, length)


def recording_rows(rows: Iterable[Row]) -> list[Row]:
    """A row without labels for each recording, or for each stretch of one that has two subsets."""
    recordings = []
    for video, own in _by_video(rows).items():
        group, *others = sorted({row.group for row in own} - {""}) or [video]
        if others:
            raise InputError(
                f"The recording {video!r} is listed under both {group!r} and {others[0]!r}, "
                "but a recording has one group."
            )
        timed = [row for row in own if row.labels or row.end is not None] or own
        if len({row.subset for row in timed}) == 1:
            recordings.append(Row(video, (), timed[0].subset, group))
        else:
            recordings += (
                Row(video, (), subset, stretch_group(group, subset), start, end)
                for subset, start, end in _stretches(timed)
            )
    return recordings


def stretch_group(group: str, subset: Subset) -> str:
    """Stretches of a recording lie in different subsets on purpose, so each has its own group."""
    return f"{group}@{subset}"


def _stretches(rows: list[Row]) -> Iterator[tuple[Subset, float, float | None]]:
    """Neighbours meet half-way between their events."""
    runs = []
    for subset, run in groupby(_claims(rows), key=lambda claim: claim[0]):
        claims = list(run)
        runs.append((subset, claims[0][1], claims[-1][2]))
    borders = [round((before[2] + after[1]) / 2, 9) for before, after in pairwise(runs)]
    for (subset, *_), (start, end) in zip(runs, pairwise([0.0, *borders, math.inf]), strict=True):
        if start < end:
            yield subset, start, None if math.isinf(end) else end


def _claims(rows: list[Row]) -> Iterator[tuple[Subset, float, float]]:
    """The subset of each piece of time that rows cover. A held-out one wins where they overlap."""
    starts = [(row.start, False, row.subset) for row in rows]
    ends = [(math.inf if row.end is None else row.end, True, row.subset) for row in rows]
    open_rows: Counter[Subset] = Counter()
    for (time, is_end, subset), (following, *_) in pairwise(sorted(starts + ends)):
        open_rows[subset] += -1 if is_end else 1
        if owner := next((each for each in reversed(SUBSETS) if open_rows[each]), None):
            yield owner, time, following


def _by_video(rows: Iterable[Row]) -> dict[str, list[Row]]:
    videos = defaultdict(list)
    for row in rows:
        videos[row.path].append(row)
    return dict(sorted(videos.items()))
