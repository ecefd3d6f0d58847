"""The official lists of UCF101 and HMDB51."""

import re
from collections.abc import Iterator, Mapping

from twostream.datasets.files import has_video_extension
from twostream.datasets.listing import Listing, Row
from twostream.datasets.sample import Subset
from twostream.datasets.text import ListFile
from twostream.errors import InputError
from twostream.storage import Location

UCF101_LIST = re.compile(r"trainlist(?P<split>[0-9]{2})\.txt", re.IGNORECASE)
HMDB51_LIST = re.compile(r"(?P<label>.+)_test_split(?P<split>[0-9]{1,2})\.txt")

_UCF101_LINE = re.compile(r"((?P<label>[^/\\]+)[/\\].*?)(\s+(?P<number>[0-9]{1,9}))?")
_HMDB51_SUBSETS: dict[str, Subset | None] = {"0": None, "1": "train", "2": "test"}


def read_ucf101(lists: Mapping[str, Location], split: int) -> Listing:
    """A video's class is its folder: the test lists have no labels, and file names differ."""
    by_name = {name.lower(): location for name, location in lists.items()}
    numbers = _class_numbers(by_name["classind.txt"]) if "classind.txt" in by_name else {}
    rows: list[Row] = []
    subsets: tuple[Subset, ...] = ("train", "test")
    for subset in subsets:
        name = f"{subset}list{split:02d}.txt"
        if name not in by_name:
            raise InputError(f"data.split is {split}, but data.splits holds no {name}.")
        rows += _ucf101_rows(ListFile.read(by_name[name]), subset, numbers)
    return Listing("UCF101", rows, sorted(numbers, key=numbers.__getitem__))


def _class_numbers(location: Location) -> dict[str, int]:
    file = ListFile.read(location)
    numbers = {}
    for line_number, line in file.filled_lines():
        found = re.fullmatch(r"([0-9]{1,9})\s+(.+)", line)
        if found is None:
            raise file.unexpected(line_number, "a number and a class")
        numbers[found[2]] = int(found[1])
    return numbers


def _ucf101_rows(file: ListFile, subset: Subset, numbers: Mapping[str, int]) -> Iterator[Row]:
    for line_number, line in file.filled_lines():
        found = _UCF101_LINE.fullmatch(line.removeprefix("./"))
        if found is None or not has_video_extension(found[1]):
            raise file.unexpected(line_number, "'Class/video.avi' and perhaps a number")
        label, number = found["label"], found["number"]
        if numbers and label not in numbers:
            raise file.error(line_number, f"classInd.txt has no class {label!r}")
        if numbers and number and int(number) != numbers[label]:
            raise file.error(
                line_number,
                f"the label is {number}, but {label} is {numbers[label]} in classInd.txt",
            )
        yield Row(found[1], (label,), subset)


def read_hmdb51(lists: Mapping[str, Location], split: int) -> Listing:
    """One file for each class and split, in which 1 marks training, 2 testing and 0 neither."""
    labels = {found["label"] for name in lists if (found := HMDB51_LIST.fullmatch(name))}
    rows = []
    for label in sorted(labels):
        name = f"{label}_test_split{split}.txt"
        if name not in lists:
            raise InputError(f"data.split is {split}, but data.splits holds no {name}.")
        file = ListFile.read(lists[name])
        form = "a video's name and 0, 1 or 2"
        for number, video, mark in file.pairs(form):
            if mark not in _HMDB51_SUBSETS or not has_video_extension(video):
                raise file.unexpected(number, form)
            if subset := _HMDB51_SUBSETS[mark]:
                rows.append(Row(f"{label}/{video}", (label,), subset))
    return Listing("HMDB51", rows, sorted(labels))
