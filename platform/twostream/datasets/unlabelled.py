"""Videos with no labels: files, folders, `s3://` prefixes, and lists of paths."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from stat import S_ISREG
from typing import NamedTuple
from unicodedata import normalize

from twostream.datasets.files import extension, has_video_extension, is_clutter, not_found
from twostream.datasets.table import cells_of
from twostream.datasets.text import ListFile
from twostream.errors import InputError
from twostream.redaction import redact
from twostream.storage import Entry, locate
from twostream.storage.local import LocalLocation
from twostream.video.frame_folders import is_frame_file

_LIST_EXTENSIONS = ("txt", "csv", "tsv", "list", "lst")
_DELIMITERS = "\0,;\t| "  # The first is in no text, so it takes each line whole.
_LINES_SAMPLED, _LOOK_UPS_AT_ONCE = 30, 32

# The same videos as `FileTree` finds. Pictures that lie beside videos are their thumbnails.
_VIDEOS_IN_ORDER = """
    SELECT path, size, version FROM files WHERE NOT is_frame
    UNION ALL
    SELECT folder, sum(size), group_concat(hex(path) || version) FROM files
    GROUP BY folder HAVING min(is_frame) AND count(*) > 1
    ORDER BY 1
"""


class Found(NamedTuple):
    name: str  # as the user spelled it
    size: int = 0
    version: str = ""  # It changes whenever the video does, and is empty if there is none.


def find_videos(inputs: Iterable[str]) -> Iterator[Found]:
    """In the order given, and a folder's by name."""
    for name in inputs:
        if not name:  # An unset shell variable gives this.
            raise InputError("VIDEO is empty; name a file, a folder or a list.")
        if is_list(name):
            yield from _listed(name)
        elif found := look_up(name):
            yield found
        elif not locate(name).is_folder():
            raise not_found("VIDEO", locate(name))
        elif first := next(inside := _under(name), None):
            yield first
            yield from inside
        else:
            raise InputError(f"There are no video files in {name}.")


def is_list(name: str) -> bool:
    return extension(name) in _LIST_EXTENSIONS and locate(name).is_file()


def look_up(name: str) -> Found | None:
    """None unless it is a file."""
    with suppress(FileNotFoundError, NotADirectoryError):
        file = locate(name)
        if not isinstance(file, LocalLocation):
            if not file.uri.removeprefix("s3://").partition("/")[2]:
                return None
            etag, size = file.version()  # type: ignore[attr-defined]
            return Found(name, size, etag.strip('"'))
        if S_ISREG((status := Path(file.uri).stat()).st_mode):
            return Found(name, status.st_size, f"{status.st_ino}-{status.st_ctime_ns}")
    return None


def look_up_each(names: Iterable[str]) -> Iterator[tuple[str, Found | None]]:
    """Many at once, since each takes a request on S3. A name that is refused names no file."""

    def attempt(name: str) -> tuple[str, Found | None]:
        try:
            return name, look_up(name)
        except ConnectionError:
            raise
        except (OSError, ValueError, RuntimeError):
            return name, None

    remaining = iter(names)
    with ThreadPoolExecutor(_LOOK_UPS_AT_ONCE) as pool:
        while some := list(islice(remaining, 1024)):
            yield from (pool.map if "://" in some[0] else map)(attempt, some)


def as_blob(name: str) -> bytes:
    """For SQLite, whose text must be valid UTF-8 while a file's name need not be."""
    return name.encode(errors="surrogatepass")


def from_blob(blob: bytes) -> str:
    return blob.decode(errors="surrogatepass")


def _under(name: str) -> Iterator[Found]:
    unreadable: list[Entry] = []  # These are listed too, so that none is left out in silence.

    def on_error(path: str, error: OSError) -> None:
        if not path:
            raise InputError(f"The folder {name} cannot be read ({error.strerror}).")
        if has_video_extension(path) or isinstance(error, PermissionError):
            unreadable.append(Entry(path, 0, 0))

    def rows() -> Iterator[tuple]:
        for entry in locate(name).scan(on_error):
            is_frame = is_frame_file(entry.path.rpartition("/")[2])
            if is_frame or has_video_extension(entry.path):
                yield entry, is_frame
        yield from ((entry, False) for entry in unreadable)

    with closing(sqlite3.connect("")) as database:  # a temporary file, which sorts on the disk
        database.execute("CREATE TABLE files (path, folder, size, version, is_frame)")
        database.executemany(
            "INSERT INTO files VALUES (?, ?, ?, ?, ?)",
            (
                (as_blob(path), as_blob(path.rpartition("/")[0]), size, version, is_frame)
                for (path, size, _, version), is_frame in rows()
                if not is_clutter(path)
            ),
        )
        for path, size, version in database.execute(_VIDEOS_IN_ORDER):
            yield Found(f"{name.rstrip('/')}/{from_blob(path)}".rstrip("/"), size, version)


def _listed(name: str) -> Iterator[Found]:
    """A path that leads nowhere is still a video, which is then reported as a bad one."""
    for path, found in look_up_each(_paths_in(name)):
        if found or (found := _respelled(path)):
            yield found
            continue
        inside = _under(path) if _is_folder(path) else iter(())
        # A URL is never opened, and its password must not reach the output.
        yield next(inside, Found(path if path.startswith("s3://") else redact(path)))
        yield from inside


def _respelled(path: str) -> Found | None:
    """Lists that Windows wrote have backslashes, and macOS stores "é" as two characters."""
    spellings = {path.replace("\\", "/"), normalize("NFD", path.replace("\\", "/"))} - {path}
    return next((found for _, found in look_up_each(sorted(spellings)) if found), None)


def _is_folder(path: str) -> bool:
    try:
        return locate(path).is_folder()
    except ConnectionError:
        raise
    except (OSError, ValueError, RuntimeError):
        return False


def _paths_in(name: str) -> Iterator[str]:
    """The column whose first cells name the most files, from the list's folder or from ours."""
    file = ListFile.read(locate(name))
    head = [line for _, line in islice(file.filled_lines(), _LINES_SAMPLED)]

    def column(lines: Iterable[str], delimiter: str, at: int) -> Iterator[str]:
        return ("".join(cells_of(line, delimiter)[at : at + 1]) for line in lines)

    def joined(base: str, path: str) -> str:
        return path if "://" in path else os.path.join(base, path)  # noqa: PTH118

    def score(way: tuple[str, int, str]) -> tuple[int, int]:
        """Files count before folders, since a column of labels may name class folders."""
        paths = {joined(way[2], cell) for cell in column(head, *way[:2]) if cell}
        files = sum(bool(found or _respelled(path)) for path, found in look_up_each(paths))
        return files, 0 if files else sum(map(_is_folder, paths))

    ways = [
        (delimiter, at, base)
        for delimiter in _DELIMITERS
        if delimiter == "\0" or any(delimiter in line for line in head)
        for at in range(max(len(cells_of(line, delimiter)) for line in head))
        for base in dict.fromkeys([name.rpartition("/")[0], ""])
    ]
    scores = {way: score(way) for way in ways}
    delimiter, at, base = best = max(ways, key=scores.__getitem__)
    if not any(scores[best]):
        raise InputError(
            f"None of the first lines of {name}, such as {redact(head[-1])[:120]!r}, names a "
            "video; give paths that are absolute, or relative to the list or to the current folder."
        )

    def is_path(cell: str) -> bool:
        path = joined(base, cell)
        return has_video_extension(cell) or any(dict(look_up_each([path])).values())

    cells = filter(None, column((line for _, line in file.filled_lines()), delimiter, at))
    headings: set[str] = set()
    for cell in cells:
        if is_path(cell) or _is_folder(joined(base, cell)):
            yield joined(base, cell)
            break
        headings.add(cell)
    for cell in cells:
        is_remark = cell.startswith("#") and not has_video_extension(cell)
        if not (is_remark or cell.lstrip("\ufeff") in headings):
            yield joined(base, cell.lstrip("\ufeff"))
