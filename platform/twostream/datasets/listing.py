"""What every layout is read into, and the names that people give to subsets."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, get_args

from twostream.datasets.sample import Subset
from twostream.errors import InputError

SUBSETS: tuple[Subset, ...] = get_args(Subset)
SUBSET_NAMES: dict[str, Subset] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_HELD_OUT_NAMES = frozenset({"eval", "evaluation", "holdout", "heldout"})
_EARLY_SECONDS = 0.5
_FILLER = re.compile(r"(set|data|video|clip|frame|file|split|list|sample)s?")


class Row(NamedTuple):
    """One sample or event, as a layout names it. Among events, no labels means background."""

    path: str  # as it is listed, and later as a video's id
    labels: tuple[str, ...]
    subset: Subset = "train"  # Subsets that the layout does not name are carved from "train".
    group: str = ""  # If it is empty, it is inferred from the path.
    start: float = 0.0
    end: float | None = None  # the same as the start for a point event
    origin: str = ""  # the file and line of a row that has times, for messages
    is_unlabelled: bool = False  # Nobody looked for these labels in this span.
    in_frames: bool = False  # `start` is a frame's number from 0, and `end` is one past the last.


class Listing(NamedTuple):
    layout: str
    rows: list[Row]
    class_order: Sequence[str] = ()  # If it is empty, the classes are sorted.


def event_row(path: str, label: str, subset: Subset, start: float, end: float, origin: str) -> Row:
    """An event from an annotation program, which may round a start to just below 0."""
    if not label:
        raise InputError(f"{origin}: the label is empty.")
    refuse_reversed(start, end, origin, " s")
    if start < -_EARLY_SECONDS:
        raise InputError(f"{origin}: the event starts at {start:g} s, before its video does.")
    start, end = (round(max(time, 0.0), 9) for time in (start, end))
    return Row(path, (label,), subset, "", start, end, origin)


def refuse_reversed(start: float, end: float | None, origin: str, unit: str) -> None:
    if end is not None and end < start:
        raise InputError(f"{origin}: the end, {end:g}{unit}, is before the start, {start:g}{unit}.")


def subsets_named(names: Iterable[str], other_words: bool = False) -> dict[str, Subset]:
    """The subset of each name that has one, such as "Train", "val_set" or "test2017".

    With `other_words`, "my_train" has one too. Names such as "eval" stand for the test subset,
    or for validation if another name has taken that.
    """
    named: dict[str, Subset] = {}
    held_out = []
    for name in names:
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
        words = set(re.findall(r"[^\W\d_]+", _FILLER.sub(" ", spaced)))
        if len(words) > 1 and not other_words:
            continue
        subsets = {SUBSET_NAMES[word] for word in words if word in SUBSET_NAMES}
        if len(subsets) == 1:
            named[name] = subsets.pop()
        elif not subsets and words & _HELD_OUT_NAMES:
            held_out.append(name)
    free = [subset for subset in SUBSETS[1:] if subset not in named.values()]
    return named | dict.fromkeys(held_out, free[-1]) if free else named


def examples(names: Iterable[str]) -> str:
    """How many there are and the first few, for a note: "4 ('a', 'b', 'c', ...)"."""
    ordered = sorted(names)
    shown = [*map(repr, ordered[:3]), *["..."] * (len(ordered) > 3)]
    return f"{len(ordered):,} ({', '.join(shown)})"
