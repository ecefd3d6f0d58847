"""A dataset's samples, with their classes, groups and subsets."""

import gc
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache

from twostream.config import fingerprint
from twostream.datasets.annotation import Annotation
from twostream.datasets.config import DataConfig, RecordingsConfig, SquaresConfig
from twostream.datasets.digests import EMPTY
from twostream.datasets.files import VideoFiles
from twostream.datasets.groups import inferred_group
from twostream.datasets.labels import ordered_classes
from twostream.datasets.layouts import read_layout
from twostream.datasets.listing import SUBSETS, Row
from twostream.datasets.recordings import annotations_of, recording_lengths, recording_rows
from twostream.datasets.sample import Sample, Subset, VideoFile
from twostream.datasets.saved_split import lasting_split
from twostream.datasets.splitting import Split, Splitter
from twostream.datasets.time_split import split_in_time
from twostream.errors import InputError
from twostream.storage import Location

MISSING = "It is listed or linked to, but the file is not there."


@dataclass(frozen=True)
class Catalog:
    """Each subset is sorted by video and start."""

    root: Location
    layout: str
    classes: tuple[str, ...]
    multi_label: bool
    train: tuple[Sample, ...]
    validation: tuple[Sample, ...]
    test: tuple[Sample, ...]
    files: tuple[VideoFile, ...]  # those that the samples use, sorted by id
    present: Collection[str] = ()  # the ids of all videos under the root, listed or not
    unreadable: dict[str, str] = field(
        default_factory=dict
    )  # with the reason; they have no samples
    missing: tuple[str, ...] = ()  # listed or linked to, but not there
    missing_from_test: int = 0  # the test samples of missing and unreadable files
    notes: tuple[str, ...] = ()  # sentences for the user on what was left out or assumed
    # By video id, if `data.events` is set. Each sample is then a recording, or a stretch of one,
    # and its labels are the classes that occur in it.
    annotations: Mapping[str, Annotation] = field(default_factory=dict)
    seconds: Mapping[str, float] = field(default_factory=dict)  # their lengths, where known

    @property
    def subsets(self) -> dict[Subset, tuple[Sample, ...]]:
        return {"train": self.train, "validation": self.validation, "test": self.test}

    @property
    def samples(self) -> tuple[Sample, ...]:
        samples = self.train + self.validation + self.test
        return tuple(sorted(samples, key=lambda s: (s.video, s.start, s.end or math.inf)))

    @property
    def empty_classes(self) -> tuple[str, ...]:
        """The classes with no sample to train on."""
        trained = set().union(*{sample.labels for sample in self.train})
        return tuple(name for label, name in enumerate(self.classes) if label not in trained)

    @property
    def bad_files(self) -> dict[str, str]:
        """The missing and the unreadable videos, each with the reason."""
        return dict.fromkeys(self.missing, MISSING) | self.unreadable

    def assignment(self) -> dict[str, Subset]:
        """Each group's subset; the earlier one, if lists put it in two."""
        return {s.group: name for name, samples in reversed(self.subsets.items()) for s in samples}

    def leaked_groups(self) -> set[str]:
        """The test groups that share their name or some frames with training or validation."""
        seen = self.train + self.validation
        groups, tested = {s.group for s in seen}, {s.content for s in self.test} - {EMPTY}
        spans = defaultdict(list)
        for sample in seen:
            if sample.content in tested:
                spans[sample.content].append((sample.start, sample.end or math.inf))
        return {
            s.group
            for s in self.test
            if s.group in groups
            or any(a < (s.end or math.inf) and s.start < b for a, b in spans.get(s.content, ()))
        }


def open_catalog(
    config: DataConfig,
    output: Location,
    *,
    seed: int = 0,
    known: Iterable[VideoFile] | None = None,
    save: bool = True,
) -> Catalog:
    """List, identify and split a dataset that can be trained on.

    The split keeps to the one saved under `output`, and with `save` it is saved there. The
    recipe's `seed` moves no video: it only helps to find a split that version 0.1 saved.
    `known` stands for the walk, where `data.videos` names a store.
    """
    catalog = survey(config, output, seed=seed, known=known, save=save)
    refuse_untrainable(catalog)
    return catalog


def refuse_untrainable(catalog: Catalog) -> None:
    if not catalog.files and catalog.missing:
        raise InputError(
            f"None of the listed videos, such as {catalog.missing[0]!r}, "
            f"is under data.videos ({catalog.root})."
        )
    if empty := catalog.empty_classes:
        cause = next((f" {video!r}: {why}" for video, why in catalog.unreadable.items()), "")
        raise InputError(
            f"The class {empty[0]!r} has no training video under {catalog.root}.{cause}"
        )


def refuse_untestable(catalog: Catalog) -> None:
    if catalog.test:
        return
    copies = len(catalog.files) - len({file.content for file in catalog.files})
    cause = f" {copies} videos are copies of others, and copies stay together." if copies else ""
    raise InputError(f"There are no test videos; raise data.test_fraction, or list some.{cause}")


def refuse_too_many_bad(catalog: Catalog, failed: Mapping[str, str], config: DataConfig) -> None:
    """`failed` has a reason for each video that cannot be used; the catalog's own are added."""
    bad = catalog.bad_files | dict(failed)
    listed = len(bad) + sum(file.id not in bad for file in catalog.files)
    allowed = config.max_bad_fraction * listed
    if "max_bad_fraction" not in config.model_fields_set:
        allowed = max(allowed, 1)
    if len(bad) > allowed:
        video, reason = next(iter(bad.items()))
        raise InputError(
            f"{len(bad)} of {listed} videos are unusable, which is more than "
            f"data.max_bad_fraction={config.max_bad_fraction} allows; "
            f"the first is {video!r}: {reason}"
        )


def with_videos(config: DataConfig, output: Location) -> DataConfig:
    """The same settings, with a generated dataset made and named like any other."""
    if config.generate is None:
        return config
    name, kind = ("recordings", RecordingsConfig) if config.events else ("squares", SquaresConfig)
    settings = kind(**config.generate.model_dump(include=set(kind.model_fields)))
    root = output / f"videos/{name}-{fingerprint(settings)}"
    splits = root / "splits.csv"
    if not splits.is_file():  # A finished run need not load the encoder.
        from twostream.datasets.square_recordings import generate_recordings
        from twostream.datasets.squares import generate_squares

        (generate_recordings if config.events else generate_squares)(config.generate, root)
    return config.model_copy(update={"videos": str(root), "splits": str(splits)})


def video_files(
    config: DataConfig, output: Location, known: Iterable[VideoFile] | None
) -> VideoFiles:
    if config.videos is None:
        raise InputError("Set data.videos to the folder that holds the videos.")
    return VideoFiles(config.videos, output / "cache", known, config.fps)


def _events(rows: list[Row]) -> list[Row]:
    return [row for row in rows if not row.is_unlabelled]


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Listing makes millions of records and no cycles, so collecting only costs time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collector_paused()
def survey(
    config: DataConfig,
    output: Location,
    *,
    seed: int,
    known: Iterable[VideoFile] | None,
    save: bool,
) -> Catalog:
    """`open_catalog`, even if every video of some classes is missing."""
    config = with_videos(config, output)
    files = video_files(config, output, known)
    layout, rows, class_order = read_layout(config, files)
    classes = ordered_classes(_events(rows), class_order)
    if len(classes) == 1 and not config.events:
        raise InputError(f"The dataset has one class, {classes[0]!r}, but needs at least two.")
    found, unreadable = files.identify(dict.fromkeys([row.path for row in rows]).keys())
    annotations, seconds = {}, {}
    if config.events:
        there = [row for row in rows if row.path in found]
        seconds = recording_lengths(there, files)
        # Recordings are few, so a broken one must not be drawn as the one to test or train on.
        # If none has a length, as in a store, extraction finds what is wrong with each.
        for video in sorted(found.keys() - seconds.keys()) if seconds else ():
            unreadable[video] = "The file cannot be opened as a video."
            del found[video]
        annotations = annotations_of((row for row in there if row.path in found), classes, seconds)
        rows = recording_rows(rows)
        cut = {row.path for row in rows if row.end}
        files.note("Recordings that the table splits in time, as it gives them two subsets", cut)

    numbered = cache(lambda names: tuple(sorted(map(classes.index, names))))
    listed: Split = {subset: [] for subset in SUBSETS}
    absent = []
    for row in rows:
        path, names, subset, group, start, end = row[:6]
        if file := found.get(path):
            group = group or inferred_group(path, names[0] if end is None else "")
            labels = annotations[path].labels_in(start, end) if annotations else numbered(names)
            listed[subset].append(Sample(path, file.content, labels, group, start, end))
        else:
            absent.append(row)

    named = {row.subset for row in absent} | {subset for subset in SUBSETS if listed[subset]}
    shares: dict[Subset, float] = {
        "test": config.test_fraction,
        "validation": config.validation_fraction,
    }
    splitter = Splitter(listed, {s: shares[s] for s in shares if s not in named}, config.split)
    split = lasting_split(splitter, config, output, seed, save and bool(found))
    if annotations and splitter.shares.get("test") and not any(s.labels for s in split["test"]):
        split = split_in_time(split, annotations, seconds, config.test_fraction)
        files.note(
            "No whole recording can be spared for testing, so recordings are split in time, with a "
            "gap. Expect lower scores on new recordings. The stretches that are tested on",
            (sample.id for sample in split["test"] if sample.labels),
        )
    return Catalog(
        root=files.root,
        layout=layout,
        classes=classes,
        multi_label=not config.events
        and (bool(config.multi_label) or any(len(row.labels) > 1 for row in rows)),
        train=tuple(split["train"]),
        validation=tuple(split["validation"]),
        test=tuple(split["test"]),
        files=tuple(found.values()),
        present=files.videos,
        unreadable=unreadable,
        missing=tuple(dict.fromkeys(row.path for row in absent if row.path not in unreadable)),
        missing_from_test=sum(row.subset == "test" for row in absent),
        notes=tuple(dict.fromkeys(files.notes)),
        annotations=annotations,
        seconds=seconds,
    )
