"""Copies of remote files on the local disk, shared by the processes of one machine.

Files are admitted until the budget is full, and only those long unused are evicted. Training reads
at random, so evicting the least recently used would download a whole shard for every sample.
"""

import hashlib
import math
import os
import shutil
import time
import zlib
from array import array
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import BinaryIO, Protocol

from filelock import FileLock
from platformdirs import user_cache_path

from twostream.errors import InputError

DEFAULT_GB = 50
UNUSED_SECONDS = 15 * 60
_RECHECK_SECONDS = UNUSED_SECONDS / 3
_BLOCK_BYTES = 2**14  # Each block has a checksum, so a read is verified without the whole file.
_DISK_LEFT_FREE = 0.1


class Remote(Protocol):
    @property
    def uri(self) -> str: ...

    def version(self) -> tuple[str, int]:
        """Something that changes with the content, and the size."""

    def download_into(self, file: BinaryIO) -> None: ...


@dataclass(frozen=True)
class _Copy:
    path: Path
    crc32s: array

    def read(self, start: int, size: int) -> bytes | None:
        """None if the copy is gone or damaged."""
        first, stop = start // _BLOCK_BYTES, math.ceil((start + size) / _BLOCK_BYTES)
        try:
            with self.path.open("rb", buffering=0) as file:
                file.seek(first * _BLOCK_BYTES)
                blocks = file.read((stop - first) * _BLOCK_BYTES)
        except OSError:
            return None
        if array("I", _crc32s(blocks)) != self.crc32s[first:stop]:
            return None
        skipped = start - first * _BLOCK_BYTES
        return blocks[skipped : skipped + size]


class DiskCache:
    """It never fails a read: where it cannot help, it returns None."""

    def __init__(self, folder: Path, budget_bytes: int) -> None:
        self._files, self._checksums, self._locks = (
            folder / name for name in ("files", "checksums", "locks")
        )
        self._budget_bytes = budget_bytes
        # For each URI, its copy if it has one, and when to check that again.
        self._known: dict[str, tuple[_Copy | None, float]] = {}

    def read_range(self, remote: Remote, start: int, size: int) -> bytes | None:
        """The file must never be rewritten, because only the first call asks for its version."""
        copy, until = self._known.get(remote.uri, (None, -math.inf))
        if time.monotonic() > until:
            if not (copy and _touch(copy.path)):
                copy = self._fetch(remote)
            self._known[remote.uri] = copy, time.monotonic() + _RECHECK_SECONDS
        if copy is None:
            return None
        if (content := copy.read(start, size)) is None:
            self._known.pop(remote.uri, None)
            self._discard(copy.path.name)
        return content

    def whole_file(self, remote: Remote) -> Path | None:
        """A verified copy of the file's current version."""
        if copy := self._fetch(remote):
            with suppress(OSError):
                if _file_crc32s(copy.path) == copy.crc32s:
                    return copy.path
            self._discard(copy.path.name)
        return None

    def _fetch(self, remote: Remote) -> _Copy | None:
        if not self._budget_bytes:
            return None
        version, size = remote.version()
        key = hashlib.sha256(f"{remote.uri} {version}".encode()).hexdigest()[:32]
        path, checksums = self._files / key, self._checksums / key
        try:
            for folder in (self._files, self._checksums, self._locks):
                folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            with FileLock(self._locks / key[:2]):  # one process downloads while the others wait
                # The checksums are written last, so a kill in the middle leaves too few.
                expected_bytes = 4 * math.ceil(size / _BLOCK_BYTES)
                if not (_touch(path) and _size(checksums) == expected_bytes):
                    if not self._reserve(path, size):
                        return None
                    with path.open("r+b") as file:
                        remote.download_into(file)
                    checksums.write_bytes(_file_crc32s(path).tobytes())
                return _Copy(path, array("I", checksums.read_bytes()))
        except OSError:  # a full or read-only disk only costs speed
            self._discard(key)
            return None

    def _reserve(self, path: Path, size: int) -> bool:
        """Make an empty file of this size, if there is room for it."""
        with FileLock(self._locks / "room"):
            self._discard(path.name)
            held = sorted(self._held())
            disk = shutil.disk_usage(self._files)
            room = min(
                self._budget_bytes - sum(each_size for _, each_size, _ in held),
                disk.free - _DISK_LEFT_FREE * (disk.used + disk.free),
            )
            unused = [each for each in held if time.time() - each[0] > UNUSED_SECONDS]
            if size > room + sum(each_size for _, each_size, _ in unused):
                return False
            for _, freed, key in unused:
                if size > room:
                    self._discard(key)
                    room += freed
            with path.open("wb") as file:
                file.truncate(size)
            return True

    def _held(self) -> Iterator[tuple[float, int, str]]:
        """When each copy was last used, its size and its key."""
        for file in self._files.iterdir():
            with suppress(FileNotFoundError):
                status = file.stat()
                yield status.st_mtime, status.st_size, file.name

    def _discard(self, key: str) -> None:
        for folder in (self._checksums, self._files):
            with suppress(OSError):
                (folder / key).unlink()


@cache
def shared_cache() -> DiskCache:
    folder = os.environ.get("TWOSTREAM_CACHE_DIR") or user_cache_path("twostream") / "s3"
    gigabytes = os.environ.get("TWOSTREAM_CACHE_GB") or str(DEFAULT_GB)
    if not gigabytes.replace(".", "", 1).isdecimal():
        raise InputError(f"TWOSTREAM_CACHE_GB must be a number of 0 or more, not {gigabytes!r}.")
    return DiskCache(Path(folder), round(float(gigabytes) * 10**9))


def _crc32s(content: bytes) -> Iterator[int]:
    view = memoryview(content)
    return (zlib.crc32(view[at : at + _BLOCK_BYTES]) for at in range(0, len(view), _BLOCK_BYTES))


def _file_crc32s(path: Path) -> array:
    crc32s = array("I")
    with path.open("rb") as file:
        while chunk := file.read(256 * _BLOCK_BYTES):
            crc32s.extend(_crc32s(chunk))
    return crc32s


def _touch(path: Path) -> bool:
    """Mark it as used, if it is there."""
    try:
        os.utime(path)
    except OSError:
        return False
    return True


def _size(path: Path) -> int | None:
    return path.stat().st_size if path.exists() else None
