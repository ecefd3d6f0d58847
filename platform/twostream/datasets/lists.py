"""Recognising what `data.splits` holds, and reading it."""

import re
from collections.abc import Mapping

from twostream.datasets.files import VideoFiles, has_video_extension, is_clutter, not_found
from twostream.datasets.listing import PART_NAMES, Listing, Part, Row
from twostream.datasets.official import HMDB51_LIST, UCF101_LIST, read_hmdb51, read_ucf101
from twostream.datasets.tables import find_table, read_table
from twostream.datasets.text import ListFile
from twostream.errors import InputError
from twostream.storage import Location, locate

_LIST_EXTENSIONS = (".txt", ".csv", ".tsv", ".list", ".lst")
_SPLIT_NUMBER = re.compile(r"split_?([0-9]{1,2})", re.IGNORECASE)


def read_lists(uri: str, split: int, files: VideoFiles) -> Listing:
    location = locate(uri)
    if location.is_file():
        return _only_split(_read_list(location, files, None), split)
    if not location.is_folder():
        raise not_found("data.splits", location)
    lists = _lists_in(location)
    if any(map(UCF101_LIST.fullmatch, lists)):
        return read_ucf101(lists, split)
    if any(map(HMDB51_LIST.fullmatch, lists)):
        return read_hmdb51(lists, split)
    # MMAction2 writes each list twice, once for videos and once for folders of frames.
    named = {
        name: list_ for name, list_ in lists.items() if _part(name) and "rawframes" not in name
    }
    if not named and len(lists) == 1:
        return _only_split(_read_list(next(iter(lists.values())), files, None), split)
    if not named:
        raise InputError(
            f"data.splits ({location}) holds no official lists and no files named for train, val "
            "or test; to use one list, name the file itself."
        )
    numbers = {name: int(found[1]) for name in named if (found := _SPLIT_NUMBER.search(name))}
    if not numbers:
        return _only_split(_read_parts(named, files), split)
    if split not in numbers.values():
        raise InputError(f"data.split is {split}, but data.splits holds no list for that split.")
    return _read_parts({n: named[n] for n in named if numbers.get(n, split) == split}, files)


def _lists_in(folder: Location) -> dict[str, Location]:
    """The lists nearest the top, by name, since archives unpack into a folder of their own."""
    paths = sorted(
        entry.path
        for entry in folder.walk()
        if entry.path.lower().endswith(_LIST_EXTENSIONS)
        and not is_clutter(entry.path)
        and "readme" not in entry.path.lower()
    )
    depth = min((path.count("/") for path in paths), default=0)
    lists = [folder / path for path in paths if path.count("/") == depth]
    if len(parents := sorted({list_.parent.name for list_ in lists})) > 1:
        raise InputError(
            f"data.splits has lists in both {parents[0]!r} and {parents[1]!r}; name one folder."
        )
    return {list_.name: list_ for list_ in lists}


def _part(name: str) -> Part | None:
    words = re.findall(r"[a-z]+", name.lower().replace("list", " "))
    parts = {PART_NAMES[word] for word in words if word in PART_NAMES}
    return parts.pop() if len(parts) == 1 else None


def _only_split(listing: Listing, split: int) -> Listing:
    if split != 1 and any(row.part == "test" for row in listing.rows):
        raise InputError(f"data.split is {split}, but data.splits holds only one split.")
    return listing


def _read_parts(lists: Mapping[str, Location], files: VideoFiles) -> Listing:
    names: dict[Part | None, str] = {}
    for name in lists:
        if (other := names.setdefault(_part(name), name)) != name:
            raise InputError(f"data.splits holds two {_part(name)} lists, {other} and {name}.")
    listings = [_read_list(lists[name], files, part) for part, name in names.items()]
    return Listing(listings[0].layout, [row for listing in listings for row in listing.rows])


def _read_list(location: Location, files: VideoFiles, part: Part | None) -> Listing:
    file = ListFile.read(location)
    table = find_table(file)
    listing = read_table(table, files, part) if table else _read_path_label(file, part or "train")
    if not listing.rows:
        raise InputError(f"{file.name} lists no videos.")
    return listing


def _read_path_label(file: ListFile, part: Part) -> Listing:
    """The label is a line's last word, so that the path may hold spaces."""
    form = "a video's path, a space and one label (or, in a CSV, a header such as 'path,label')"
    rows: list[Row] = []
    for number, path, label in file.pairs(form):
        if not rows and (path.lower(), label.lower()) == ("path", "label"):
            continue
        path = path.strip('"')
        if not has_video_extension(path):
            raise file.unexpected(number, form)
        rows.append(Row(path, label.strip('"'), part))
    return Listing("path-label lists", rows)
