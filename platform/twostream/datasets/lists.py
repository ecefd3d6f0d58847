"""Recognising what `data.splits` holds, and reading it."""

import re
from collections.abc import Iterable, Mapping
from unicodedata import normalize

from twostream.datasets import activitynet
from twostream.datasets.config import DataConfig
from twostream.datasets.files import VideoFiles, extension, is_clutter, not_found
from twostream.datasets.formats import ListReader
from twostream.datasets.labels import one_row_each
from twostream.datasets.listing import Listing, Row, subsets_named
from twostream.datasets.official import HMDB51_LIST, UCF101_LIST, read_hmdb51, read_ucf101
from twostream.datasets.sample import Subset
from twostream.datasets.timed_rows import as_events, as_spans, in_seconds
from twostream.errors import InputError
from twostream.storage import Location, locate

# Where a folder has a list in several forms, the first of these is read.
_EXTENSIONS = (("txt", "csv", "tsv", "list", "lst"), ("json", "jsonl"), ("xlsx", "xlsm"))
_SPLIT_NUMBER = re.compile(r"split_?([0-9]{1,2})", re.IGNORECASE)
# Documents, Excel's lock files, and the guesses that DeepEthogram saves beside its labels.
_NO_LIST = re.compile(r"readme|licen[cs]e\.txt|(^|/)~\$|_predictions\.csv$", re.IGNORECASE)


def read_lists(uri: str, config: DataConfig, files: VideoFiles) -> Listing:
    location, reader = locate(uri), ListReader(config, files)
    if location.is_file():
        listings, is_numbered = {location: reader.read(location, None)}, False
    elif location.is_folder():
        listings, is_numbered = _read_folder(location, config, files, reader)
    else:
        raise not_found("data.splits", location)
    first = next(iter(listings.values()))
    rows = reader.matcher.match((file, each.rows) for file, each in listings.items())
    if first.layout == activitynet.LAYOUT and all(row.subset != "train" for row in rows):
        files.notes.append("No video is marked for training, so those for validation are used.")
        rows = [r._replace(subset="train") if r.subset == "validation" else r for r in rows]
    rows = in_seconds(rows, config, files)
    rows = as_events(rows, files) if config.events else _labelled(as_spans(rows, files), files)
    if config.split != 1 and not is_numbered and any(row.subset == "test" for row in rows):
        raise InputError(f"data.split is {config.split}, but data.splits holds only one split.")
    if not config.events:
        rows = one_row_each(rows, config.multi_label)
    listed = {row.path for row in rows}
    files.note("Videos that the lists give no label, which are left out", files.videos - listed)
    files.note("Folders that cannot be read", files.closed.keys() - listed)
    files.videos.update(listed.intersection(files.unknown))
    return first._replace(rows=rows)


def has_own_lists(files: VideoFiles) -> bool:
    """Whether the root has a `train` list or a `metadata` file, as published datasets often do."""
    names = [] if files.is_store else list(_lists_among(files.entries, strict=False))
    return "train" in _subsets_of(names).values() or any(n.startswith("metadata.") for n in names)


def _read_folder(
    folder: Location, config: DataConfig, files: VideoFiles, reader: ListReader
) -> tuple[dict[Location, Listing], bool]:
    """What its lists hold, and whether they are numbered by split."""
    is_walked = folder == files.root and not files.is_store
    paths = files.entries.keys() if is_walked else [entry.path for entry in folder.walk()]
    lists = {name: folder / path for name, path in _lists_among(paths, strict=False).items()}
    is_official = any(p.fullmatch(name) for name in lists for p in (UCF101_LIST, HMDB51_LIST))
    if not is_official and not _has_a_list_a_subset(lists, reader):
        usable = _nearest([path for paths in _by_extension(paths) for path in paths])
        if len(usable) > 1 and (listings := _read_annotation_files(folder, usable, files, reader)):
            return listings, False
    lists = {name: folder / path for name, path in _lists_among(paths).items()}
    for pattern, read in ((UCF101_LIST, read_ucf101), (HMDB51_LIST, read_hmdb51)):
        if official := list(filter(pattern.fullmatch, lists)):
            return {lists[official[0]]: read(lists, config.split)}, True
    chosen = _choose(lists, config.split, files)
    listings = {lists[name]: reader.read(lists[name], subset) for name, subset in chosen.items()}
    return listings, any(subset and _SPLIT_NUMBER.search(name) for name, subset in chosen.items())


def _has_a_list_a_subset(lists: Mapping[str, Location], reader: ListReader) -> bool:
    """As opposed to a file for each recording or session, whose name may also say "test"."""
    named = _subsets_of(name for name in lists if not reader.video_named_like(lists[name]))
    subsets = [s for name, s in named.items() if not re.search(r"split|rawframes", name.lower())]
    return "train" in named.values() and len(set(subsets)) == len(subsets)


def _read_annotation_files(
    folder: Location, paths: list[str], files: VideoFiles, reader: ListReader
) -> dict[Location, Listing]:
    """Every file that has times. Folders give their subsets, or else their names if all do."""
    by_folder = subsets_named({(folder / path).parent.name for path in paths if "/" in path})
    by_name = _subsets_of(path for path in paths if not reader.video_named_like(folder / path))
    if len(by_name) < len(paths) or "train" not in by_name.values():
        by_name = {}
    listings = {}
    for path in paths:
        subset = by_folder.get((folder / path).parent.name) or by_name.get(path)
        if listing := reader.read_if_timed(folder / path, subset):
            listings[folder / path] = listing
    unread = [path for path in paths if folder / path not in listings]
    files.note(
        "Files in data.splits that have no times and are not read", unread if listings else ()
    )
    return listings


def _by_extension(paths: Iterable[str]) -> list[list[str]]:
    """The paths that may be lists, for each entry of `_EXTENSIONS`."""
    kinds = {ending: kind for kind, endings in enumerate(_EXTENSIONS) for ending in endings}
    found: list[list[str]] = [[] for _ in _EXTENSIONS]
    for path in paths:
        if extension(path) in kinds and not is_clutter(path) and not _NO_LIST.search(path):
            found[kinds[extension(path)]].append(path)
    return found


def _nearest(paths: list[str]) -> list[str]:
    depth = min((path.count("/") for path in paths), default=0)
    return sorted(path for path in paths if path.count("/") == depth)


def _lists_among(paths: Iterable[str], strict: bool = True) -> dict[str, str]:
    """The paths of the lists nearest the top, since archives unpack into a folder of their own.

    They go by their names, or by `train/metadata.csv` if each lies in its subset's folder.
    """
    nearest = _nearest(next(filter(None, _by_extension(paths)), []))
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
