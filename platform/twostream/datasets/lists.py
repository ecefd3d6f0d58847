"""Recognising what `data.splits` holds, and reading it."""

import re
from collections.abc import Iterable, Mapping
from unicodedata import normalize

from twostream.datasets.config import DataConfig
from twostream.datasets.files import VideoFiles, extension, is_clutter, not_found
from twostream.datasets.kinetics import kinetics_rows
from twostream.datasets.labels import one_row_each
from twostream.datasets.listing import Listing, Row, subsets_named
from twostream.datasets.matching import Matcher
from twostream.datasets.official import HMDB51_LIST, UCF101_LIST, read_hmdb51, read_ucf101
from twostream.datasets.plain_lists import read_plain_list
from twostream.datasets.sample import Subset
from twostream.datasets.table import read_json
from twostream.datasets.table_lists import find_table, read_table
from twostream.datasets.text import MAX_LIST_BYTES, ListFile
from twostream.errors import InputError
from twostream.storage import Location, locate

_TEXT, _JSON = ("txt", "csv", "tsv", "list", "lst"), ("json", "jsonl")
_SPLIT_NUMBER = re.compile(r"split_?([0-9]{1,2})", re.IGNORECASE)
_VIDEOS_MEASURED = 5


def read_lists(uri: str, config: DataConfig, files: VideoFiles) -> Listing:
    location, matcher = locate(uri), Matcher(files)
    if location.is_file():
        listings = {location: _read_list(location, None, config.multi_label, files, matcher)}
        is_numbered = False
    elif location.is_folder():
        listings, is_numbered = _read_folder(location, config, files, matcher)
    else:
        raise not_found("data.splits", location)
    rows = matcher.match((file, each.rows) for file, each in listings.items())
    rows = _events(rows, files) if config.events else _labelled(_spans(rows, files), files)
    if config.split != 1 and not is_numbered and any(row.subset == "test" for row in rows):
        raise InputError(f"data.split is {config.split}, but data.splits holds only one split.")
    if not config.events:
        rows = one_row_each(rows, config.multi_label)
    _refuse_other_units(rows, files)
    listed = {row.path for row in rows}
    files.note("Videos that the lists give no label, which are left out", files.videos - listed)
    files.note("Folders that cannot be read", files.closed.keys() - listed)
    files.videos.update(listed.intersection(files.unknown))
    return next(iter(listings.values()))._replace(rows=rows)


def has_own_lists(files: VideoFiles) -> bool:
    """Whether the root has a `train` list or a `metadata` file, as published datasets often do."""
    names = [] if files.is_store else list(_lists_among(files.entries, strict=False))
    return "train" in _subsets_of(names).values() or any(n.startswith("metadata.") for n in names)


def _read_folder(
    folder: Location, config: DataConfig, files: VideoFiles, matcher: Matcher
) -> tuple[dict[Location, Listing], bool]:
    """What its lists hold, and whether they are numbered by split."""
    is_walked = folder == files.root and not files.is_store
    paths = files.entries.keys() if is_walked else [entry.path for entry in folder.walk()]
    lists = {name: folder / path for name, path in _lists_among(paths).items()}
    for pattern, read in ((UCF101_LIST, read_ucf101), (HMDB51_LIST, read_hmdb51)):
        if official := list(filter(pattern.fullmatch, lists)):
            return {lists[official[0]]: read(lists, config.split)}, True
    chosen = _choose(lists, config.split, files)
    listings = {
        lists[name]: _read_list(lists[name], subset, config.multi_label, files, matcher)
        for name, subset in chosen.items()
    }
    return listings, any(subset and _SPLIT_NUMBER.search(name) for name, subset in chosen.items())


def _lists_among(paths: Iterable[str], strict: bool = True) -> dict[str, str]:
    """The paths of the lists nearest the top, since archives unpack into a folder of their own.

    They go by their names, or by `train/metadata.csv` if each lies in its subset's folder.
    """
    usable = sorted(
        path
        for path in paths
        if extension(path) in _TEXT + _JSON
        and not is_clutter(path)
        and not re.search(r"readme|licen[cs]e\.txt", path, re.IGNORECASE)
    )
    usable = [path for path in usable if extension(path) in _TEXT] or usable
    depth = min((path.count("/") for path in usable), default=0)
    nearest = [path for path in usable if path.count("/") == depth]
    folders = sorted({path.rpartition("/")[0].rpartition("/")[2] for path in nearest})
    if len(folders) <= 1:
        return {path.rpartition("/")[2]: path for path in nearest}
    if strict and subsets_named(folders).keys() != set(folders):
        raise InputError(
            f"data.splits has lists in both {folders[0]!r} and {folders[1]!r}; name one folder."
        )
    return {"/".join(path.split("/")[-2:]): path for path in nearest}


def _subsets_of(names: Iterable[str]) -> dict[str, Subset]:
    return subsets_named(names, other_words=True)


def _choose(
    lists: Mapping[str, Location], split: int, files: VideoFiles
) -> dict[str, Subset | None]:
    """The names of the lists to read, each with its subset if its name gives one."""
    named = _subsets_of(lists)
    # MMAction2 writes each list twice, once for videos and once for folders of frames.
    named = {name: subset for name, subset in named.items() if "rawframes" not in name} or named
    if not named and len(lists) == 1:
        return dict.fromkeys(lists)
    if not named:
        raise InputError(
            "data.splits holds no official lists and no files named for train, val or test; "
            "to use one list, name the file itself."
        )
    files.note("Files in data.splits that are not read", lists.keys() - named.keys())
    numbers = {name: int(found[1]) for name in named if (found := _SPLIT_NUMBER.search(name))}
    if numbers and split not in numbers.values():
        raise InputError(f"data.split is {split}, but data.splits holds no list for that split.")
    names: dict[Subset, str] = {}
    for name, subset in named.items():
        if numbers.get(name, split) == split and (other := names.setdefault(subset, name)) != name:
            raise InputError(f"data.splits holds two {subset} lists, {other} and {name}.")
    return {name: subset for subset, name in names.items()}


def _read_list(
    location: Location,
    subset: Subset | None,
    multi_label: bool | None,
    files: VideoFiles,
    matcher: Matcher,
) -> Listing:
    is_json = extension(location.name) in _JSON
    file = ListFile.read(location, MAX_LIST_BYTES) if is_json else ListFile.read(location)
    if table := read_json(file) if is_json else find_table(file, matcher):
        listing = read_table(table, subset, multi_label, files, matcher)
    else:
        listing = read_plain_list(file, subset or "train", multi_label, files, matcher)
    if not listing.rows:
        raise InputError(f"{file.name} lists no videos.")
    if listing.layout == "Kinetics":
        return listing._replace(rows=kinetics_rows(listing.rows, files))
    return listing


def _events(rows: list[Row], files: VideoFiles) -> list[Row]:
    """A row without labels says that nothing happens, unless no test row has any."""
    if not any(row.start or row.end is not None for row in rows):
        raise InputError(
            "data.events needs the time of each event, but data.splits gives none; "
            "add 'start' and 'end' columns, or classify whole videos with the recipe `clips`."
        )
    tested = [row for row in rows if row.subset == "test"]
    if tested and not any(row.labels for row in tested):
        files.notes.append("The test list has no labels, so it is skipped.")
        return [row for row in rows if row.subset != "test"]
    return rows


def _spans(rows: list[Row], files: VideoFiles) -> list[Row]:
    """The rows that can be classified, which a point event or a recording's background cannot."""
    if not any(row.origin for row in rows):
        return rows
    points = (row.origin for row in rows if row.start == row.end and row.labels)
    files.note("Point events, which have no frames to classify and are left out", points)
    labelled = {row.subset for row in rows if row.labels}
    return [
        row
        for row in rows
        if row.start != row.end
        and not row.is_unlabelled
        and (row.labels or not row.origin or row.subset not in labelled)
    ]


def _labelled(rows: list[Row], files: VideoFiles) -> list[Row]:
    """Rows without labels take them from class folders. Failing that, test rows are left out."""
    if not (bare := [row for row in rows if not row.labels]):
        return rows
    rows = [row for row in rows if row.labels]
    classes = {label for row in rows for label in row.labels}
    for subset in ("train", "validation", "test"):
        own = [row for row in bare if row.subset == subset]
        folders = [normalize("NFC", ["", *row.path.split("/")][-2]) for row in own]
        if subset == "train" and all(folders) and not subsets_named(set(folders)):
            classes.update(folders)
        if classes.issuperset(folders):
            files.note(f"Classes of the {subset} list, taken from its paths' folders", set(folders))
            rows += (row._replace(labels=(name,)) for row, name in zip(own, folders, strict=True))
        elif subset == "test":
            files.notes.append("The test list has no labels, so it is skipped.")
        else:
            raise InputError(f"The {subset} list gives {own[0].path!r} no label.")
    return rows


def _refuse_other_units(rows: list[Row], files: VideoFiles) -> None:
    """Whole numbers may count frames or milliseconds; if so, spans end far beyond their videos."""
    ends = {row.path: row.end for row in rows if row.end}
    if not ends or any(row.start % 1 or (row.end or 0) % 1 for row in rows):
        return
    latest = sorted(filter(files.__contains__, ends), key=ends.__getitem__)[-_VIDEOS_MEASURED:]
    durations = files.durations(latest)
    if durations and all(ends[video] > 2 * seconds + 1 for video, seconds in durations.items()):
        video, seconds = min(durations.items())
        raise InputError(
            f"A span of {video!r} ends at {ends[video]:g}, but the video lasts {seconds:.3g} "
            "seconds. Give starts and ends in seconds, not in frames or milliseconds; if the files "
            "are already trimmed, remove those columns."
        )
