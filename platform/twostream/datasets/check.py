"""What a dataset holds and what is wrong with it, found before any work."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from twostream.datasets.catalog import (
    Catalog,
    refuse_too_many_bad,
    refuse_untestable,
    refuse_untrainable,
    survey,
    video_files,
    with_videos,
)
from twostream.datasets.config import DataConfig
from twostream.datasets.digests import EMPTY
from twostream.datasets.event_summary import EventSummary, event_counts, summarise_events
from twostream.datasets.sample import Subset, VideoFile
from twostream.errors import InputError
from twostream.storage import Location


@dataclass(frozen=True)
class DatasetCheck:
    layout: str
    classes: tuple[str, ...]
    multi_label: bool
    totals: dict[Subset, int]  # samples, or with `data.events` events, whose videos are there
    counts: dict[str, dict[Subset, int]]  # the same, by class
    missing: tuple[str, ...]
    unreadable: dict[str, str]  # with the reason
    empty_classes: tuple[str, ...]  # listed, but with no video there to train on
    duplicates: tuple[tuple[str, ...], ...]  # sets of ids with the same bytes
    shared_groups: dict[str, tuple[Subset, ...]]  # groups in more than one subset
    notes: tuple[str, ...]
    refusal: str | None  # the message with which `run` would refuse this dataset
    events: EventSummary | None  # if `data.events` is set


def check_dataset(
    config: DataConfig, output: Location, *, seed: int = 0, known: Iterable[VideoFile] | None = None
) -> DatasetCheck:
    catalog = survey(config, output, seed=seed, known=known, save=False)
    counts = {
        subset: Counter(label for sample in samples for label in sample.labels)
        for subset, samples in catalog.subsets.items()
    }
    totals = {subset: len(samples) for subset, samples in catalog.subsets.items()}
    events = None
    if config.events:
        counts = event_counts(catalog)
        totals = {subset: count.total() for subset, count in counts.items()}
        files = video_files(with_videos(config, output), output, known)
        unmentioned = files.videos - catalog.annotations.keys() - catalog.unreadable.keys()
        seconds = dict.fromkeys(unmentioned, 0.0) | files.durations(unmentioned)
        events = summarise_events(catalog, seconds)
    empty = {file.id: "The file is empty." for file in catalog.files if file.content == EMPTY}
    return DatasetCheck(
        layout=catalog.layout,
        classes=catalog.classes,
        multi_label=catalog.multi_label,
        totals=totals,
        counts={
            name: {subset: count[label] for subset, count in counts.items()}
            for label, name in enumerate(catalog.classes)
        },
        missing=catalog.missing,
        unreadable=catalog.unreadable | empty,
        empty_classes=catalog.empty_classes,
        duplicates=_duplicates(catalog),
        shared_groups=_shared_groups(catalog),
        notes=catalog.notes,
        refusal=_refusal(catalog, empty, config),
        events=events,
    )


def _refusal(catalog: Catalog, failed: dict[str, str], config: DataConfig) -> str | None:
    try:
        refuse_untrainable(catalog)
        refuse_too_many_bad(catalog, failed, config)
        refuse_untestable(catalog)
    except InputError as error:
        return str(error)
    return None


def _shared_groups(catalog: Catalog) -> dict[str, tuple[Subset, ...]]:
    subsets = defaultdict(list)
    for subset, samples in catalog.subsets.items():
        for group in {sample.group for sample in samples}:
            subsets[group].append(subset)
    return {group: tuple(subsets[group]) for group in sorted(subsets) if len(subsets[group]) > 1}


def _duplicates(catalog: Catalog) -> tuple[tuple[str, ...], ...]:
    by_content = defaultdict(list)
    for file in catalog.files:
        by_content[file.content].append(file.id)
    by_content.pop(EMPTY, None)
    return tuple(tuple(ids) for ids in by_content.values() if len(ids) > 1)
