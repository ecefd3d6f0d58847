"""Files on this machine."""

import os
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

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
        if self.is_folder():
            yield from _walk(self.uri, "", frozenset())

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


def _walk(folder: str, prefix: str, ancestors: frozenset[str]) -> Iterator[Entry]:
    """Follows links, since datasets are often assembled from them, but not round a loop."""
    real = os.path.realpath(folder)
    if real in ancestors:
        return
    with os.scandir(folder) as children:
        for child in children:
            if child.is_dir():
                yield from _walk(child.path, f"{prefix}{child.name}/", ancestors | {real})
            elif child.is_file():
                try:
                    status = child.stat()
                except FileNotFoundError:  # another process's partial file, since renamed
                    continue
                version = f"{status.st_ino}-{status.st_ctime_ns}"
                yield Entry(prefix + child.name, status.st_size, status.st_mtime_ns, version)
