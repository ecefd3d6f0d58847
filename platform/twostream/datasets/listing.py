"""What every layout is read into."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

Part = Literal["train", "validation", "test"]

PART_NAMES: dict[str, Part] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


class Row(NamedTuple):
    """One video, as a layout names it."""

    path: str  # under data.videos
    label: str
    part: Part = "train"  # whatever the layout does not name is carved from "train"
    group: str = ""  # empty: inferred from the path


class Listing(NamedTuple):
    layout: str
    rows: list[Row]
    class_order: Sequence[str] = ()  # empty: sorted
