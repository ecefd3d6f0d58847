"""What a dataset holds and what is wrong with it, found before any work."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from twostream.datasets.catalog import Catalog, Video, survey
from twostream.datasets.config import DataConfig
from twostream.datasets.listing import Part
from twostream.storage import Entry, Location

_GLANCE_BYTES = 2**16
_READ_BYTES = 2**23
_READERS = 16


@dataclass(frozen=True)
class DatasetCheck:
    layout: str
    classes: tuple[str, ...]
    totals: dict[Part, int]  # videos that are there
    counts: dict[str, dict[Part, int]]  # the same, by class
    missing: tuple[str, ...]
    empty_classes: tuple[str, ...]  # listed, but with no video there to train on
    duplicates: tuple[tuple[str, ...], ...]  # sets of ids with the same bytes
    shared_groups: dict[str, tuple[Part, ...]]  # groups in more than one part


def check_dataset(
    config: DataConfig,
    seed: int,
    previous: Mapping[str, str] | None = None,
    known: Iterable[Entry] | None = None,
) -> DatasetCheck:
    catalog = survey(config, seed, previous, known)
    counts = {part: Counter(v.label for v in videos) for part, videos in catalog.parts.items()}
    return DatasetCheck(
        layout=catalog.layout,
        classes=catalog.classes,
        totals={part: len(videos) for part, videos in catalog.parts.items()},
        counts={
            name: {part: count[label] for part, count in counts.items()}
            for label, name in enumerate(catalog.classes)
        },
        missing=catalog.missing,
        empty_classes=catalog.empty_classes,
        duplicates=_duplicates(catalog) if known is None else (),
        shared_groups=_shared_groups(catalog),
    )


def _shared_groups(catalog: Catalog) -> dict[str, tuple[Part, ...]]:
    parts = defaultdict(list)
    for part, videos in catalog.parts.items():
        for group in {video.group for video in videos}:
            parts[group].append(part)
    return {group: tuple(parts[group]) for group in sorted(parts) if len(parts[group]) > 1}


def _duplicates(catalog: Catalog) -> tuple[tuple[str, ...], ...]:
    """Only files of one size are opened, and only those that also begin alike are read whole."""
    videos = [video for video in catalog.videos if video.size]
    alike = _collisions(videos, (video.size for video in videos))
    with ThreadPoolExecutor(_READERS) as pool:
        for limit in (_GLANCE_BYTES, None):
            videos = [video for same in alike for video in same]
            digest: Callable[[Video], Hashable] = partial(_digest, catalog.root, limit)
            alike = _collisions(videos, pool.map(digest, videos))
    return tuple(sorted(tuple(video.id for video in same) for same in alike))


def _collisions(videos: list[Video], keys: Iterable[Hashable]) -> list[list[Video]]:
    by_key = defaultdict(list)
    for video, key in zip(videos, keys, strict=True):
        by_key[key].append(video)
    return [same for same in by_key.values() if len(same) > 1]


def _digest(root: Location, limit: int | None, video: Video) -> tuple[int, bytes]:
    size = min(video.size, limit or video.size)
    digest = hashlib.sha256()
    for start in range(0, size, _READ_BYTES):
        digest.update((root / video.id).read_range(start, min(_READ_BYTES, size - start)))
    return video.size, digest.digest()
