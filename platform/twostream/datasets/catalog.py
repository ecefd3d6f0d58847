"""A dataset's videos, with their classes, groups and parts."""

import gc
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple, get_args

from twostream.datasets.config import DataConfig
from twostream.datasets.files import VideoFiles
from twostream.datasets.folders import read_folders
from twostream.datasets.groups import group_number, inferred_group
from twostream.datasets.listing import Listing, Part, Row
from twostream.datasets.lists import read_lists
from twostream.datasets.splitting import hold_out, shuffled_groups
from twostream.errors import InputError, did_you_mean
from twostream.storage import Entry, Location


class Video(NamedTuple):
    id: str  # the path under data.videos, with "/" and the extension
    label: int  # a place in Catalog.classes
    group: str  # videos of one recording or person, which a split must keep together
    size: int
    modified_ns: int


@dataclass(frozen=True)
class Catalog:
    """Each part is sorted by id."""

    root: Location
    layout: str
    classes: tuple[str, ...]
    train: tuple[Video, ...]
    validation: tuple[Video, ...]
    test: tuple[Video, ...]
    missing: tuple[str, ...]  # listed, but not under the root
    missing_from_test: int = 0

    @property
    def parts(self) -> dict[Part, tuple[Video, ...]]:
        return {"train": self.train, "validation": self.validation, "test": self.test}

    @property
    def videos(self) -> tuple[Video, ...]:
        return tuple(sorted(self.train + self.validation + self.test))

    @property
    def empty_classes(self) -> tuple[str, ...]:
        """The classes with no video to train on."""
        trained = {video.label for video in self.train}
        return tuple(name for label, name in enumerate(self.classes) if label not in trained)

    def assignment(self) -> dict[str, Part]:
        """Each group's part, for `load_catalog` to keep to; the earlier part, if it is in two."""
        return {v.group: part for part, videos in reversed(self.parts.items()) for v in videos}


def load_catalog(
    config: DataConfig,
    seed: int,
    previous: Mapping[str, str] | None = None,
    known: Iterable[Entry] | None = None,
) -> Catalog:
    """Read and split a dataset that can be trained on.

    `previous` is an earlier `Catalog.assignment()` of the same dataset, seed and split settings.
    Its groups stay where they were, unless a list says otherwise.
    """
    catalog = survey(config, seed, previous, known)
    if not any(catalog.parts.values()):
        raise InputError(
            f"None of the listed videos, such as {catalog.missing[0]!r}, "
            f"is under data.videos ({catalog.root})."
        )
    if empty := catalog.empty_classes:
        raise InputError(f"The class {empty[0]!r} has no training video under {catalog.root}.")
    return catalog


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
    seed: int,
    previous: Mapping[str, str] | None = None,
    known: Iterable[Entry] | None = None,
) -> Catalog:
    """`load_catalog`, even if every video of some classes is missing."""
    if config.videos is None:
        raise InputError("Set data.videos to the folder that holds the videos.")
    files = VideoFiles(config.videos, known)
    listing = _read_layout(config, files)
    classes = _classes(listing)
    labels = {name: label for label, name in enumerate(classes)}
    parts: dict[Part, list[Video]] = {part: [] for part in get_args(Part)}
    missing = []
    for path, name, part, group in listing.rows:
        if entry := files.entries.get(path):
            group = group or inferred_group(path, name)
            parts[part].append(Video(path, labels[name], group, entry.size, entry.modified_ns))
        else:
            missing.append(path)
    _carve(parts, {row.part for row in listing.rows}, config, seed, previous or {})
    train, validation, test = map(tuple, parts.values())
    untested = sum(row.part == "test" and row.path not in files.entries for row in listing.rows)
    return Catalog(
        files.root, listing.layout, classes, train, validation, test, tuple(missing), untested
    )


def _carve(
    parts: dict[Part, list[Video]],
    named: set[Part],
    config: DataConfig,
    seed: int,
    previous: Mapping[str, str],
) -> None:
    """Move groups from the training videos into each part that the layout does not name."""
    shares: dict[Part, float] = {
        "test": config.test_fraction,
        "validation": config.validation_fraction,
    }
    carved = [part for part in shares if part not in named]
    kept = {group: part for group, part in previous.items() if part in ("train", *carved)}
    groups = shuffled_groups(((v.group, v.label) for v in parts["train"]), f"{seed}/{config.split}")
    moves: dict[str, Part] = {}
    for part in carved:
        settled = {group: earlier == part for group, earlier in kept.items()}
        # Each part draws from its own end, so that a growing share does not push the other along.
        groups = [group for group in reversed(groups) if group[0] not in moves]
        moves |= dict.fromkeys(hold_out(groups, shares[part], settled), part)
    pool, parts["train"] = parts["train"], []
    for video in pool:
        parts[moves.get(video.group, "train")].append(video)


def _read_layout(config: DataConfig, files: VideoFiles) -> Listing:
    """One row a video, sorted by id."""
    if config.splits is None:
        listing = read_folders(files)
    else:
        listing = read_lists(config.splits, config.split, files)
        listing = listing._replace(rows=_one_row_each(listing.rows, files))
    if config.test_group is not None:
        listing = listing._replace(rows=_leave_out(listing.rows, config.test_group))
    for row in listing.rows:
        if not row.path.isascii() and re.search("[\ud800-\udfff]", row.path):
            raise InputError(f"The name {row.path!a} is not UTF-8; rename the file.")
    return listing


def _one_row_each(rows: list[Row], files: VideoFiles) -> list[Row]:
    by_id: dict[str, Row] = {}
    for row in rows:
        if (path := files.resolve(row.path)) != row.path:
            row = row._replace(path=path)
        if (other := by_id.setdefault(path, row)) != row:
            first, second = next((a, b) for a, b in zip(other, row, strict=True) if a != b)
            raise InputError(f"The video {path!r} is listed under both {first!r} and {second!r}.")
    return [by_id[path] for path in sorted(by_id)]


def _leave_out(rows: list[Row], number: int) -> list[Row]:
    if any(row.part == "test" for row in rows):
        raise InputError("data.test_group cannot be set, as the dataset names its own test split.")
    rows = [row._replace(part="test") if group_number(row.path) == number else row for row in rows]
    if not any(row.part == "test" for row in rows):
        raise InputError(
            f"data.test_group is {number}, but no video has that group number in its name, "
            f"as v_Biking_g{number:02d}_c01.avi would."
        )
    return rows


def _classes(listing: Listing) -> tuple[str, ...]:
    """The classes in order, which the test rows have no say in."""
    trained = {row.label for row in listing.rows if row.part == "train"}
    if not trained:
        raise InputError("The dataset names no training videos.")
    spellings: dict[str, str] = {}
    for name in sorted({row.label for row in listing.rows}):
        if (other := spellings.setdefault(" ".join(name.casefold().split()), name)) != name:
            raise InputError(f"The classes {other!r} and {name!r} differ only in case or spaces.")
    for row in listing.rows:
        if row.label not in trained:
            raise InputError(
                f"The class {row.label!r} of the {row.part} video {row.path!r} "
                f"has no training videos{did_you_mean(row.label, trained)}"
            )
    classes = tuple(listing.class_order) or tuple(sorted(trained, key=_numbers_by_value))
    if len(classes) == 1:
        raise InputError(f"The dataset has one class, {classes[0]!r}, but needs at least two.")
    return classes


def _numbers_by_value(name: str) -> tuple[int, str]:
    """Sorts "2" before "10", so that numbered labels keep their numbers."""
    return len(name) if name.isdecimal() else 0, name
