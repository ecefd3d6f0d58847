"""Layouts without lists, where a video's folder is its class."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from unicodedata import normalize

from twostream.datasets.files import VideoFiles, has_video_extension
from twostream.datasets.groups import inferred_group, naming_scheme
from twostream.datasets.listing import Listing, Row, subsets_named
from twostream.datasets.sample import Subset
from twostream.errors import InputError

_OR_LIST_THEM = "or give the labels in data.splits."


class NoClassFolderError(InputError):
    def __init__(self, path: str) -> None:
        super().__init__(
            f"The video {path!r} is in no class folder; move it into one, {_OR_LIST_THEM}"
        )


def read_folders(files: VideoFiles) -> Listing:
    """`class/clip` or `class/group/clip`, with subsets' folders above or inside the classes."""
    paths = sorted([*files.video_files, *filter(has_video_extension, files.broken_links)])
    if not paths and not files.frame_folders:
        other = f" Its other files include {min(files.unknown)!r}." if files.unknown else ""
        raise InputError(f"data.videos ({files.root}) holds no video files.{other}")
    class_folders = files.folders()
    subfolders = _subfolders([*paths, *files.frame_folders])
    if above := _subsets_above_classes(class_folders, subfolders):
        layout = "split folders"
        class_folders = [
            f"{top}/{name}" for top in above if above[top] == "train" for name in files.folders(top)
        ]
        paths = _with_the_rest(paths, files, depth=2)
        rows = _rows_in_subsets(paths, above, files)
    else:
        paths = _with_the_rest(paths, files, depth=1)
        if inside := _subsets_inside_classes(subfolders):
            layout = "split folders inside class folders"
            rows = [_row_in_class(path, inside) for path in paths]
        else:
            layout = naming_scheme(paths) or "class folders"
            rows = [_row(path, path, "train") for path in paths]
    _refuse_empty(class_folders, rows)
    files.note("Files without a video's extension, left out unless listed", files.unknown)
    files.note("Links that lead nowhere", (p for p in files.broken_links if "." not in p))
    return Listing(layout, _one_spelling_each(rows))


def _subfolders(paths: Iterable[str]) -> dict[str, set[str]]:
    """For each top folder, its folders that hold videos, and "" if it holds some itself."""
    subfolders = defaultdict(set)
    for folder in {path.rpartition("/")[0] for path in paths} - {""}:
        top, _, rest = folder.partition("/")
        subfolders[top].add(rest.partition("/")[0])
    return subfolders


def _subsets_above_classes(folders: list[str], inside: dict[str, set[str]]) -> dict[str, Subset]:
    """A class may be called "train" too, but then its subfolders are not those of the others."""
    named = subsets_named(folders)
    loosely = subsets_named(folders, other_words=True)
    classes = {name for top in loosely if loosely[top] == "train" for name in inside[top]}
    alike = {top for top in folders if inside[top] & classes and "" not in classes}
    if len(alike) > 1:
        named = {top: subset for top, subset in loosely.items() if top in alike or top in named}
    others = [top for top in folders if top not in named]
    is_split = len(set(named.values())) > 1
    if is_split and not any(map(inside.get, others)):
        return named
    if not others:  # One folder is the training subset, whereas test_1 and test_2 are classes.
        return named if len(named) == 1 else {}
    others.sort(key=lambda top: not inside[top])
    if (is_split and "train" in named.values()) or (
        named and alike.intersection(others) and len(alike) > 1
    ):
        raise InputError(
            f"data.videos has the folder{'s' * (len(named) > 1)} {' and '.join(named)}, but also "
            f"{others[0]!r}, which names no subset; call it val or test, move it away, "
            + _OR_LIST_THEM
        )
    return {}


def _subsets_inside_classes(subfolders: dict[str, set[str]]) -> dict[str, Subset]:
    names = set().union(*subfolders.values())
    named = subsets_named(names, other_words=True)
    if named.keys() != names:
        named = subsets_named(names)
    return named if {"train"} < set(named.values()) else {}


def _with_the_rest(paths: list[str], files: VideoFiles, depth: int) -> list[str]:
    """Adds what cannot be opened, and the folders of frames of classes that mostly have those.

    In other classes they are likely to be thumbnails, or the frames of those very files.
    """
    if not files.frame_folders and not files.closed:
        return paths
    class_of = {path: tuple(path.split("/")[:depth]) for path in (*paths, *files.frame_folders)}
    videos, folders = (Counter(map(class_of.get, each)) for each in (paths, files.frame_folders))
    beside = {p for p in files.frame_folders if 2 * videos[class_of[p]] >= folders[class_of[p]]}
    files.note("Folders of pictures in classes of video files, left out unless listed", beside)
    for path, reason in files.closed.items():
        if path.count("/") < depth:
            raise InputError(f"{files.root / path}: {reason}")
    return sorted({*paths, *files.frame_folders, *files.closed} - beside)


def _rows_in_subsets(paths: list[str], subsets: dict[str, Subset], files: VideoFiles) -> list[Row]:
    in_tests = [path for path in paths if subsets.get(path.partition("/")[0]) == "test"]
    unlabelled = set(in_tests) if all(path.count("/") == 1 for path in in_tests) else set()
    files.note("Test videos in no class folder, which are left out", unlabelled)
    rows = []
    for path in paths:
        top, _, rest = path.partition("/")
        if path not in unlabelled:
            rows.append(_row(path, rest, subsets.get(top, "train")))
    return rows


def _row_in_class(path: str, subsets: dict[str, Subset]) -> Row:
    names = path.split("/", 2)
    if len(names) < 3 or names[1] not in subsets:
        raise InputError(
            f"The class folders hold {' and '.join(sorted(subsets))}, but {path!r} is in none of "
            f"these; move it into one, {_OR_LIST_THEM}"
        )
    return _row(path, f"{names[0]}/{names[2]}", subsets[names[1]])


def _row(path: str, without_subset: str, subset: Subset) -> Row:
    label, slash, rest = without_subset.partition("/")
    if not slash:
        raise NoClassFolderError(path)
    if "/" in rest:
        return Row(path, (label,), subset, f"{label}/{rest.partition('/')[0]}")
    if path == without_subset:
        return Row(path, (label,), subset)
    group = inferred_group(without_subset, label)
    return Row(path, (label,), subset, path if group == without_subset else group)


def _one_spelling_each(rows: list[Row]) -> list[Row]:
    """macOS stores "é" as two characters, so one class can have two folders that look alike."""
    forms: dict[str, list[tuple[str, ...]]] = defaultdict(list)
    for (label,) in {row.labels for row in rows}:
        forms[normalize("NFC", label)].append((label,))
    composed = {form: (name,) for name, each in forms.items() if len(each) > 1 for form in each}
    if not composed:
        return rows
    return [row._replace(labels=composed.get(row.labels, row.labels)) for row in rows]


def _refuse_empty(class_folders: list[str], rows: list[Row]) -> None:
    labels = {normalize("NFC", label) for (label,) in {row.labels for row in rows}}
    for folder in class_folders:
        if normalize("NFC", name := folder.rpartition("/")[2]) not in labels:
            raise InputError(f"The class folder {name!r} is empty: it holds no video files.")
