"""What every kind of storage offers."""

import errno
import json
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from pydantic_core import to_json

T = TypeVar("T")


class Entry(NamedTuple):
    """A file found by `Location.walk`."""

    path: str  # relative, with "/"
    size: int
    modified_ns: int
    # It changes with every write, even one that keeps the size and the modification time:
    # the ETag on S3, and the inode and its change time on a disk.
    version: str = ""


@dataclass(frozen=True)
class Location(ABC):
    """A file or a folder. It holds only its URI, so it pickles without credentials.

    Writes are atomic and make missing folders. Reading what is not there raises
    `FileNotFoundError`; every other failure is an `OSError` too.
    """

    uri: str

    def __str__(self) -> str:
        return self.uri

    def __truediv__(self, name: str) -> Self:
        return type(self)(f"{self.uri}/{name}")

    @property
    def name(self) -> str:
        return self.uri.rpartition("/")[2]

    @property
    def parent(self) -> Self:
        return type(self)(self.uri.rpartition("/")[0])

    def read_json(self) -> Any:
        return json.loads(self.read_bytes())

    def write_json(self, value: object) -> None:
        self.write_bytes(to_json(value, indent=2))

    def cached(self) -> "Location":
        """This file, for reading again and again: from a local copy, if there is room."""
        return self

    @abstractmethod
    def is_file(self) -> bool: ...

    @abstractmethod
    def is_folder(self) -> bool: ...

    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def folders(self) -> list[str]:
        """The names of the folders directly inside this one, sorted."""

    @abstractmethod
    def walk(self) -> Iterator[Entry]:
        """Every file below this folder, in no given order; nothing if it is missing."""

    def scan(self, on_error: Callable[[str, OSError], None]) -> Iterator[Entry]:
        """`walk`, which hands each broken link and unreadable folder to `on_error` and goes on."""
        return self.walk()

    @abstractmethod
    def read_bytes(self) -> bytes: ...

    @abstractmethod
    def read_range(self, start: int, size: int) -> bytes:
        """Bytes of a file that is never rewritten; fewer than `size` if it ends early."""

    def read_checked(
        self, start: int, size: int, file_size: int, parse: Callable[[bytes], T | None]
    ) -> T | None:
        """What `parse` makes of a range. It gives None for wrong bytes, so a cache may try any."""
        return parse(self.read_range(start, size))

    @abstractmethod
    def local_copy(self) -> AbstractContextManager[Path]:
        """This file on the local disk, for as long as the context lasts."""

    @abstractmethod
    def writing(self) -> AbstractContextManager[Path]:
        """A local path to fill. It becomes this file if the context ends without an error."""

    def write_bytes(self, content: bytes) -> None:
        with self.writing() as path:
            path.write_bytes(content)

    def copy_from(self, source: "Location") -> None:
        """Become a copy of a file that is never rewritten. On one disk, they share their bytes."""
        with source.local_copy() as original, self.writing() as path:
            link_or_copy(original, path)

    @abstractmethod
    def delete(self) -> None:
        """Remove this file, if it is there."""


def link_or_copy(source: Path, target: Path) -> None:
    try:
        target.hardlink_to(source)
    except OSError:  # They are on two disks, or on one that has no hard links.
        shutil.copyfile(source, target)


@contextmanager
def naming_a_full_disk(folder: object) -> Iterator[None]:
    """Libraries report a full disk without saying which, or behind an error of their own."""
    try:
        yield
    except Exception as raised:
        error: BaseException | None = raised
        while error and getattr(error, "errno", None) not in (errno.ENOSPC, errno.EDQUOT):
            error = error.__context__
        if error is None:
            raise
        raise OSError(
            f"The disk that holds {folder} is full; make room, and the same command goes on."
        ) from None
