"""Holding out a stretch of each recording, where no whole recording can be spared."""

from collections.abc import Iterator, Mapping
from itertools import chain

from twostream.datasets.annotation import Annotation
from twostream.datasets.recordings import stretch_group
from twostream.datasets.sample import Sample, Subset
from twostream.datasets.splitting import Split

_GAP_SECONDS = 5.0  # Frames on either side of a cut look alike, so this much is not used.
_MAX_GAP_SHARE = 0.1
_CUTS_TRIED = 10  # at each end of a recording


def split_in_time(
    split: Split, annotations: Mapping[str, Annotation], seconds: Mapping[str, float], share: float
) -> Split:
    """The split with about `share` of each training sample's time moved to the test subset."""
    train, test = [], list(split["test"])
    for sample in split["train"]:
        annotation = annotations[sample.video]
        end = sample.end or seconds.get(sample.video) or annotation.last_time
        spans = _spans_to_divide(sample, annotation, end)
        for trained, tested in chain(*(_divisions(sample, annotation, *s, share) for s in spans)):
            if trained.labels == sample.labels and tested.labels:
                train.append(trained)
                test.append(tested)
                break
        else:
            train.append(sample)
    return split | {"train": train, "test": sorted(test, key=lambda s: (s.video, s.start))}


def _spans_to_divide(
    sample: Sample, annotation: Annotation, end: float
) -> list[tuple[float, float]]:
    """All of the sample, and the part with its events. That comes first if some is unlabelled."""
    spans = [(sample.start, end)]
    if events := [event for event in annotation.events if event.meets(sample.start, end)]:
        last = max(event.end for event in events)
        spans.append((max(events[0].start, sample.start), min(last, end)))
    return spans[::-1] if annotation.unlabelled else spans


def _divisions(
    sample: Sample, annotation: Annotation, start: float, end: float, share: float
) -> Iterator[tuple[Sample, Sample]]:
    """Pairs of a training and a test stretch, from those that test on `share` to those further off.

    The cut lies between `start` and `end`. Testing after it comes before testing ahead of it.
    """

    def stretch(subset: Subset, start: float, end: float | None) -> Sample:
        start, end = round(start, 3), end and round(end, 3)
        labels, group = annotation.labels_in(start, end), stretch_group(sample.group, subset)
        return sample._replace(labels=labels, group=group, start=start, end=end)

    length = end - start
    gap = min(_GAP_SECONDS, _MAX_GAP_SHARE * length)
    others = (step / _CUTS_TRIED for step in range(1, _CUTS_TRIED))
    for each in (share, *sorted(others, key=lambda other: abs(other - share))):
        if 0 < (tested := each * length) < length - gap:
            cut = end - tested
            yield stretch("train", sample.start, cut - gap), stretch("test", cut, sample.end)
            cut = start + tested
            yield stretch("train", cut + gap, sample.end), stretch("test", sample.start, cut)
