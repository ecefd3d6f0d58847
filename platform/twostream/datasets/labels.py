"""One row a sample, whether samples have several labels, and the order of the classes."""

import math
from collections.abc import Iterable, Sequence

from twostream.datasets.listing import Row
from twostream.errors import InputError, did_you_mean

# Repeated rows mean several labels from this share and this count on; fewer are likelier mistakes.
_REPEATED_SHARE, _REPEATED_COUNT = 0.2, 3


def one_row_each(rows: list[Row], multi_label: bool | None) -> list[Row]:
    """The rows sorted by video and span, with the labels of a repeated sample joined."""
    by_sample: dict[tuple[str, float, float], Row] = {}
    disputed = set()
    for row in rows:
        key = row.path, row.start, row.end or math.inf
        if (other := by_sample.setdefault(key, row)) is row:
            continue
        for first, second in ((other.subset, row.subset), (other.group, row.group)):
            if first != second:
                raise InputError(_listed_twice(row, first, second) + ".")
        if set(other.labels) != set(row.labels):
            disputed.add(key)
            by_sample[key] = row._replace(labels=(*dict.fromkeys(other.labels + row.labels),))
    if multi_label is None and disputed:
        is_common = len(disputed) >= max(_REPEATED_COUNT, _REPEATED_SHARE * len(by_sample))
        multi_label = is_common or any(len(row.labels) > 1 for row in rows)
    merged = [by_sample[key] for key in sorted(by_sample)]
    if multi_label is False and (odd := [row for row in merged if len(row.labels) > 1]):
        raise InputError(
            f"{_listed_twice(odd[0], *odd[0].labels[:2])}; correct the list, "
            "or set data.multi_label=true if a video may have several labels."
        )
    return merged


def _listed_twice(row: Row, first: str, second: str) -> str:
    span = f" from {row.start:g} s" if row.start or row.end else ""
    return f"The video {row.path!r}{span} is listed under both {first!r} and {second!r}"


def ordered_classes(rows: list[Row], order: Sequence[str]) -> tuple[str, ...]:
    """The classes of the training rows, sorted unless the layout has an `order`."""
    trained = set().union(*{row.labels for row in rows if row.subset == "train"})
    if not trained:
        raise InputError("The dataset names no training videos.")
    named = set().union(*{row.labels for row in rows})
    classes = sorted_classes(named)
    if untrained := named - trained:
        row, name = next((row, name) for row in rows for name in row.labels if name in untrained)
        raise InputError(
            f"The class {name!r} of the {row.subset} video {row.path!r} "
            f"has no training videos{did_you_mean(name, trained)}"
        )
    return tuple(order) or classes


def sorted_classes(names: Iterable[str]) -> tuple[str, ...]:
    spellings: dict[str, str] = {}
    for name in sorted(names):
        if (other := spellings.setdefault(" ".join(name.casefold().split()), name)) != name:
            raise InputError(f"The classes {other!r} and {name!r} differ only in case or spaces.")
    return tuple(sorted(spellings.values(), key=_numbers_by_value))


def _numbers_by_value(name: str) -> tuple[int, str]:
    """Sorts "2" before "10", so that numbered labels keep their numbers."""
    return len(name) if name.isdecimal() else 0, name
