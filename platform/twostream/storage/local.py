"""Files on this machine."""

import errno
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from stat import S_ISDIR, S_ISREG

from twostream.storage.location import Entry, Location, naming_a_full_disk


class LocalLocation(Location):
    @property
    def _path(self) -> Path:
        return Path(self.uri)

    def is_file(self) -> bool:
        return self._path.is_file()

    def is_folder(self) -> bool:
        return self._path.is_dir()

    def size(self) -> int:
        return self._path.stat().st_size

    def folders(self) -> list[str]:
        return sorted(child.name for child in self._path.iterdir() if child.is_dir())

    def walk(self) -> Iterator[Entry]:
        return self.scan(_raise_unless_gone)

    def scan(self, on_error: Callable[[str, OSError], None]) -> Iterator[Entry]:
        """Follows links, since datasets are often assembled from them, but not round a loop."""
        folders = [("", frozenset[str]())] if self.is_folder() else []
        while folders:
            prefix, ancestors = folders.pop()
            real = os.path.realpath(f"{self.uri}/{prefix}")
            if real not in ancestors:
                entries, inside = _list_folder(real, prefix, on_error)
                yield from entries
                folders += ((f"{path}/", ancestors | {real}) for path in reversed(inside))

    def read_bytes(self) -> bytes:
        return self._path.read_bytes()

    def read_range(self, start: int, size: int) -> bytes:
        descriptor = os.open(self.uri, os.O_RDONLY)
        try:
            return os.pread(descriptor, size, start)
        finally:
            os.close(descriptor)

    def local_copy(self) -> AbstractContextManager[Path]:
        self._path.stat()  # a missing file fails here, as it does on S3
        return nullcontext(self._path)

    @contextmanager
    def writing(self) -> Iterator[Path]:
        partial = self._path.with_name(f".{uuid.uuid4().hex}.partial")
        with naming_a_full_disk(self.parent):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            try:
                yield partial
                with partial.open("rb") as written:
                    os.fsync(written.fileno())
                partial.replace(self._path)
            finally:
                partial.unlink(missing_ok=True)

    def delete(self) -> None:
        self._path.unlink(missing_ok=True)


def _list_folder(
    folder: str, prefix: str, on_error: Callable[[str, OSError], None]
) -> tuple[list[Entry], list[str]]:
    """Its files and folders. In the order of their names, a million are much quicker to handle."""
    entries, folders = [], []
    try:
        descriptor = os.open(folder, os.O_RDONLY)  # `stat` then need not follow the whole path.
    except OSError as error:
        on_error(prefix.rstrip("/"), error)
        return [], []
    try:
        for name in sorted(os.listdir(descriptor)):  # noqa: PTH208
            try:
                status = os.stat(name, dir_fd=descriptor)
            except OSError as error:
                error.filename = f"{folder}/{name}"
                on_error(prefix + name, error)
                continue
            if S_ISREG(status.st_mode):
                version = f"{status.st_ino}-{status.st_ctime_ns}"
                entries.append(Entry(prefix + name, status.st_size, status.st_mtime_ns, version))
            elif S_ISDIR(status.st_mode):
                folders.append(prefix + name)
    finally:
        os.close(descriptor)
    return entries, folders


def _raise_unless_gone(path: str, error: OSError) -> None:
    """A broken link is no file, and neither is a partial file that its writer has renamed."""
    if error.errno not in (errno.ENOENT, errno.ELOOP, errno.ENOTDIR):
        raise error
