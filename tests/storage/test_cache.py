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


def test_any_range_that_was_kept_is_read_back(tmp_path):
    disk, content = DiskCache(tmp_path, SIZE), Remote("a").content
    assert disk.read_range("a", 0, 9) is None

    @settings(derandomize=True, deadline=None)
    @given(st.integers(0, SIZE), st.integers(0, SIZE))
    def check(start, size):
        disk.keep_range("a", SIZE, start, content[start : start + size])
        assert disk.read_range("a", start, size) == content[start : start + size]

    check()


def test_caches_that_share_a_folder_download_once_and_keep_to_the_budget(tmp_path):
    remotes = [Remote(name) for name in "abcde"]

    def read_all(_):
        disk = DiskCache(tmp_path, 3 * SIZE)
        return [disk.whole_file(remote) for remote in remotes * 3]

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(read_all, range(4)))
    assert [remote.downloads for remote in remotes] == [1, 1, 1, 0, 0]
    assert sum(copy.stat().st_size for copy in copies(tmp_path)) == 3 * SIZE


def test_a_store_larger_than_the_cache_neither_evicts_nor_keeps_looking_for_room(
    tmp_path, monkeypatch
):
    disk, listings, held = DiskCache(tmp_path, 3 * SIZE), [], DiskCache._held
    monkeypatch.setattr(DiskCache, "_held", lambda self: listings.append(1) or held(self))
    shards = [f"shard {number}" for number in range(2000)]
    for start in (0, 10):
        for shard in shards:
            disk.keep_range(shard, SIZE, start, b"0123456789")
    kept = [disk.read_range(shard, 0, 20) for shard in shards]
    assert kept == [b"0123456789" * 2] * 3 + [None] * 1997
    assert len(listings) == 4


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
    damage(disk.whole_file(remote))
    assert disk.whole_file(remote).read_bytes() == remote.content


def test_a_download_that_was_killed_is_not_taken_for_a_copy(tmp_path):
    class Killed(Remote):
        def download_into(self, file):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        DiskCache(tmp_path, SIZE).whole_file(Killed("a"))
    assert DiskCache(tmp_path, SIZE).whole_file(Remote("a")).read_bytes() == Remote("a").content


def test_a_changed_file_is_fetched_again(tmp_path):
    disk, remote = DiskCache(tmp_path, 2 * SIZE), Remote("a")
    disk.whole_file(remote)
    remote.content = remote.content[::-1]
    assert disk.whole_file(remote).read_bytes() == remote.content


def test_a_folder_that_cannot_be_made_only_turns_the_cache_off(tmp_path):
    (tmp_path / "file").touch()
    disk = DiskCache(tmp_path / "file", SIZE)
    disk.keep_range("a", SIZE, 0, b"content")
    assert disk.read_range("a", 0, 9) is disk.whole_file(Remote("a")) is None


@pytest.mark.parametrize("size", ["lots", "-1", "inf", "10GB"])
def test_a_bad_size_is_refused(monkeypatch, size):
    monkeypatch.setenv("TWOSTREAM_CACHE_GB", size)
    with pytest.raises(InputError, match="TWOSTREAM_CACHE_GB"):
        cache.shared_cache.__wrapped__()
