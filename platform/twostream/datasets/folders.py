"""Layouts without lists, where a video's folder is its class."""

from twostream.datasets.files import VideoFiles, is_clutter
from twostream.datasets.groups import naming_scheme
from twostream.datasets.listing import PART_NAMES, Listing, Part, Row
from twostream.errors import InputError


def read_folders(files: VideoFiles) -> Listing:
    """`class/clip`, `class/group/clip`, or either of them inside `train`, `val` and `test`."""
    if not files.videos:
        raise InputError(f"data.videos ({files.root}) holds no video files.")
    folders = [name for name in files.folders() if not is_clutter(name)]
    parts = {name: PART_NAMES[name.lower()] for name in folders if name.lower() in PART_NAMES}
    if "train" in parts.values() and len(parts) == len(folders):
        rows = [_row_in_part(path, parts) for path in files.videos]
        for name in (name for name, part in parts.items() if part == "train"):
            _refuse_empty(files.folders(name), rows)
        return Listing("split folders", rows)
    if {"train"} < set(parts.values()):
        other = next(name for name in folders if name not in parts)
        raise InputError(
            f"data.videos has the folders {' and '.join(parts)}, but also {other!r}, "
            "which is no split; move it away, or give the labels in data.splits."
        )
    rows = [_row(path, path, "train") for path in files.videos]
    _refuse_empty(folders, rows)
    return Listing(naming_scheme(files.videos) or "class folders", rows)


def _row_in_part(path: str, parts: dict[str, Part]) -> Row:
    folder, _, rest = path.partition("/")
    return _row(path, rest, parts.get(folder, "train"))


def _row(path: str, from_class: str, part: Part) -> Row:
    label, slash, rest = from_class.partition("/")
    if not slash:
        raise InputError(
            f"The video {path!r} is in no class folder; move it into one, "
            "or give the labels in data.splits."
        )
    subfolder, slash, _ = rest.partition("/")
    return Row(path, label, part, f"{label}/{subfolder}" if slash else "")


def _refuse_empty(folders: list[str], rows: list[Row]) -> None:
    labels = {row.label for row in rows}
    for name in folders:
        if name not in labels and not is_clutter(name):
            raise InputError(f"The class folder {name!r} is empty: it holds no video files.")
