"""The files under `data.videos`, and which of them a list entry means."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

from twostream.errors import InputError, did_you_mean
from twostream.storage import Entry, Location, locate

VIDEO_EXTENSIONS = frozenset(
    {"3g2", "3gp", "asf", "avi", "divx", "dv", "f4v", "flv", "gif", "m2ts", "m2v", "m4v", "mkv"}
    | {"mov", "mp4", "mpeg", "mpg", "mts", "mxf", "ogg", "ogv", "qt", "rm", "rmvb", "ts", "vob"}
    | {"webm", "wmv", "y4m"}
)
_CLUTTER = re.compile(
    r"/(\.|(__MACOSX|@eaDir|\$RECYCLE\.BIN|System Volume Information|lost\+found"
    r"|twostream-work)(/|$))"
)
_OUTSIDE = re.compile(r"/|\.\.(/|$)|[A-Za-z]:/|[a-z][a-z0-9+]*://")


def is_clutter(path: str) -> bool:
    """Whether it is, or lies in, something hidden or left behind by an operating system."""
    return _CLUTTER.search(f"/{path}") is not None


def has_video_extension(path: str) -> bool:
    _, dot, extension = path.rpartition(".")
    return bool(dot) and extension.lower() in VIDEO_EXTENSIONS


def stem(path: str) -> str:
    return path.rpartition("/")[2].rpartition(".")[0]


def not_found(key: str, location: Location) -> InputError:
    siblings: list[str] = []
    with suppress(OSError):
        siblings = location.parent.folders()
    return InputError(
        f"{key} names {str(location)!r}, which does not exist"
        + did_you_mean(location.name, siblings)
    )


class VideoFiles:
    """One walk of the root. Entries of lists are looked up here and never opened by name."""

    def __init__(self, uri: str, known: Iterable[Entry] | None = None) -> None:
        """`known` stands for the walk, where the root is a store of videos that are elsewhere."""
        self.root = locate(uri)
        if not self.root.is_folder():
            if self.root.is_file():
                raise InputError(f"data.videos must be a folder, but {uri!r} is a file.")
            raise not_found("data.videos", self.root)
        self.entries: dict[str, Entry] = {
            entry.path: entry for entry in (self.root.walk() if known is None else known)
        }
        self._is_walked = known is None
        # The root's links are resolved, while a list spells it as its author does.
        self._prefixes = (f"{self.root}/", f"{os.path.abspath(uri)}/")  # noqa: PTH100

    @cached_property
    def videos(self) -> list[str]:
        return sorted(p for p in self.entries if has_video_extension(p) and not is_clutter(p))

    def folders(self, inside: str = "") -> list[str]:
        """Those directly under the root or under one of its folders, empty ones included."""
        if self._is_walked:
            return (self.root / inside if inside else self.root).folders()
        prefix = f"{inside}/" if inside else ""
        below = (path.removeprefix(prefix) for path in self.entries if path.startswith(prefix))
        return sorted({path.partition("/")[0] for path in below if "/" in path})

    def resolve(self, listed: str) -> str:
        """The id that a list entry stands for, whether or not there is such a file."""
        if listed in self.entries:
            return listed
        path = listed.replace("\\", "/")
        for prefix in self._prefixes:
            path = path.removeprefix(prefix)
        normal = posixpath.normpath(path)
        if _OUTSIDE.match(path) or _OUTSIDE.match(normal):
            raise InputError(f"The list entry {listed!r} leads outside data.videos ({self.root}).")
        if normal in self.entries:
            return normal
        return self._by_composed_name.get(unicodedata.normalize("NFC", normal), normal)

    @cached_property
    def _by_composed_name(self) -> dict[str, str]:
        """macOS stores "é" as two characters, where a list has one."""
        return {unicodedata.normalize("NFC", p): p for p in self.entries if not p.isascii()}
