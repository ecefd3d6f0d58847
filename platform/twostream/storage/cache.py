"""Copies of remote files on the local disk, shared by the processes of one machine.

Files are admitted until the budget is full, and only those long unused are evicted. The copy of a
shard has only the ranges that were fetched anyway, so the cache never adds to what training reads.
"""

import hashlib
import os
import shutil
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO, Protocol

from filelock import FileLock
from platformdirs import user_cache_path

from twostream.errors import InputError

DEFAULT_GB = 50
UNUSED_SECONDS = 15 * 60
_RECHECK_SECONDS = UNUSED_SECONDS / 3
_DISK_LEFT_FREE = 0.1


class Remote(Protocol):
    @property
    def uri(self) -> str: ...

    def version(self) -> tuple[str, int]:
        """Something that changes with the content, and the size."""

    def download_into(self, file: BinaryIO) -> None: ...


class DiskCache:
    """It never fails a read: where it cannot help, it returns None."""

    def __init__(self, folder: Path, budget_bytes: int) -> None:
        self._files, self._checksums, self._locks = (
            folder / name for name in ("files", "checksums", "locks")
        )
        self._budget_bytes = budget_bytes
        self._full_until = 0.0  # Finding that there is no room takes a listing, so it is rare.

    def read_range(self, uri: str, start: int, size: int) -> bytes | None:
        """The caller must check them, because what was never kept reads as zeros."""
        if self._budget_bytes:
            with suppress(OSError), (self._files / _key(uri)).open("rb", buffering=0) as file:
                os.utime(file.fileno())
                return os.pread(file.fileno(), size, start)
        return None

    def keep_range(self, uri: str, file_size: int, start: int, content: bytes) -> None:
        """Its first range takes room for the whole file."""
        if not self._budget_bytes:
            return
        path = self._files / _key(uri)
        with suppress(OSError):
            if not path.exists() and time.monotonic() >= self._full_until:
                with self._locked(path):
                    if not (path.exists() or self._reserve(path, file_size)):
                        self._full_until = time.monotonic() + _RECHECK_SECONDS
            with path.open("r+b", buffering=0) as file:
                os.pwrite(file.fileno(), content, start)

    def whole_file(self, remote: Remote) -> Path | None:
        """A verified copy of the file's current version."""
        if not self._budget_bytes:
            return None
        version, size = remote.version()
        path = self._files / _key(f"{remote.uri} {version}")
        checksum = self._checksums / path.name  # It is written last, so a kill leaves none.
        try:
            with self._locked(path):  # One process downloads while the others wait.
                if not (_touch(path) and checksum.exists() and checksum.read_bytes() == _crc(path)):
                    if not self._reserve(path, size):
                        return None
                    with path.open("r+b") as file:
                        remote.download_into(file)
                    checksum.write_bytes(_crc(path))
                return path
        except OSError:  # A full or read-only disk only costs speed.
            self._discard(path.name)
            return None

    def _locked(self, path: Path) -> FileLock:
        for folder in (self._files, self._checksums, self._locks):
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        return FileLock(self._locks / path.name[:2])

    def _reserve(self, path: Path, size: int) -> bool:
        """Make an empty file of this size, if there is room for it."""
        with FileLock(self._locks / "room"):
            self._discard(path.name)
            held = sorted(self._held(), key=lambda each: each[1].st_mtime)
            disk = shutil.disk_usage(self._files)
            unfilled = sum(max(each.st_size - 512 * each.st_blocks, 0) for _, each in held)
            room = min(
                self._budget_bytes - sum(each.st_size for _, each in held),
                disk.free - unfilled - _DISK_LEFT_FREE * (disk.used + disk.free),
            )
            long_ago = time.time() - UNUSED_SECONDS
            unused = {key: each.st_size for key, each in held if each.st_mtime < long_ago}
            if size > room + sum(unused.values()):
                return False
            for key, freed in unused.items():
                if size > room:
                    self._discard(key)
                    room += freed
            with path.open("wb") as file:
                file.truncate(size)
            return True

    def _held(self) -> Iterator[tuple[str, os.stat_result]]:
        for file in self._files.iterdir():
            with suppress(FileNotFoundError):
                yield file.name, file.stat()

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


def _key(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:32]


def _crc(path: Path) -> bytes:
    crc32 = 0
    with path.open("rb") as file:
        while chunk := file.read(2**22):
            crc32 = zlib.crc32(chunk, crc32)
    return crc32.to_bytes(4)


def _touch(path: Path) -> bool:
    """Mark it as used, if it is there."""
    try:
        os.utime(path)
    except OSError:
        return False
    return True
