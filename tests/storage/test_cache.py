import os
import random
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from twostream.errors import InputError
from twostream.storage import cache
from twostream.storage.cache import DiskCache

SIZE = 50_000


@dataclass
class Remote:
    uri: str
    downloads: int = 0

    def __post_init__(self):
        self.content = random.Random(self.uri).randbytes(SIZE)

    def version(self):
        return str(zlib.crc32(self.content)), len(self.content)

    def download_into(self, file):
        self.downloads += 1
        file.write(self.content)


@pytest.fixture(autouse=True)
def _on_any_disk(monkeypatch):
    monkeypatch.setattr(cache, "_DISK_LEFT_FREE", 0)


def copies(folder):
    return list((folder / "files").iterdir())


def test_any_range_is_the_remote_files(tmp_path):
    disk, remote = DiskCache(tmp_path, SIZE), Remote("a")

    @settings(derandomize=True, deadline=None)
    @given(st.integers(0, 2 * SIZE), st.integers(0, 2 * SIZE))
    def check(start, size):
        assert disk.read_range(remote, start, size) == remote.content[start : start + size]

    check()
    assert remote.downloads == 1


def test_caches_that_share_a_folder_download_once_and_keep_to_the_budget(tmp_path):
    remotes = [Remote(name) for name in "abcde"]

    def read_all(_):
        disk = DiskCache(tmp_path, 3 * SIZE)
        return [disk.read_range(remote, 0, 9) for remote in remotes * 3]

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(read_all, range(4)))
    assert [remote.downloads for remote in remotes] == [1, 1, 1, 0, 0]
    assert sum(copy.stat().st_size for copy in copies(tmp_path)) == 3 * SIZE


def test_only_a_long_unused_copy_makes_way(tmp_path):
    disk, (old, used, new) = DiskCache(tmp_path, 2 * SIZE), map(Remote, "abc")
    old_copy, used_copy = disk.whole_file(old), disk.whole_file(used)
    assert disk.whole_file(new) is None
    os.utime(old_copy, (time.time() - cache.UNUSED_SECONDS - 1,) * 2)
    assert disk.whole_file(new).read_bytes() == new.content
    assert used_copy.exists() and not old_copy.exists()


@pytest.mark.parametrize(
    "damage",
    [
        lambda copy: copy.write_bytes(bytes(SIZE)),
        lambda copy: copy.write_bytes(copy.read_bytes()[:100]),
        lambda copy: copy.unlink(),
    ],
    ids=["overwritten", "cut short", "deleted"],
)
def test_a_damaged_copy_is_never_served_and_is_fetched_again(tmp_path, damage):
    disk, remote = DiskCache(tmp_path, SIZE), Remote("a")
    disk.read_range(remote, 0, 1)
    damage(*copies(tmp_path))
    assert disk.read_range(remote, 200, 9) is None
    assert disk.read_range(remote, 200, 9) == remote.content[200:209]
    damage(*copies(tmp_path))
    path = disk.whole_file(remote) or disk.whole_file(remote)
    assert path.read_bytes() == remote.content


def test_a_download_that_was_killed_is_not_taken_for_a_copy(tmp_path):
    class Killed(Remote):
        def download_into(self, file):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        DiskCache(tmp_path, SIZE).whole_file(Killed("a"))
    assert DiskCache(tmp_path, SIZE).read_range(Remote("a"), 0, 9) == Remote("a").content[:9]


def test_a_changed_file_is_fetched_again(tmp_path):
    disk, remote = DiskCache(tmp_path, 2 * SIZE), Remote("a")
    disk.whole_file(remote)
    remote.content = remote.content[::-1]
    assert disk.whole_file(remote).read_bytes() == remote.content


def test_a_folder_that_cannot_be_made_only_turns_the_cache_off(tmp_path):
    (tmp_path / "file").touch()
    assert DiskCache(tmp_path / "file", SIZE).read_range(Remote("a"), 0, 9) is None


@pytest.mark.parametrize("size", ["lots", "-1", "inf", "10GB"])
def test_a_bad_size_is_refused(monkeypatch, size):
    monkeypatch.setenv("TWOSTREAM_CACHE_GB", size)
    with pytest.raises(InputError, match="TWOSTREAM_CACHE_GB"):
        cache.shared_cache.__wrapped__()
