"""Pruning drops what no name refers to, and nothing else."""

import itertools
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest

import twostream
from made_stores import extract_here
from twostream.errors import JobError
from twostream.storage.local import LocalLocation
from twostream.store.prune import prune
from twostream.store.upkeep import verify
from video_files import encode, greys


def shard_bytes(root):
    return sum(file.stat().st_size for file in root.glob("*/shards/*"))


def rows_of(store):
    kept = store.named("walk/b.mp4")
    return kept.frames(range(12)), store.flow("walk/b.mp4", range(11)), kept.times


@pytest.fixture
def root(videos, store, tmp_path):
    """A store in which the 30 frames of a.mp4 are dead, and a failure is alive."""
    (videos / "walk/a.mp4").write_bytes(b"rubbish")
    extract_here(videos, store.root)
    return tmp_path / "store"


def test_dead_rows_go_and_the_rest_is_unchanged(videos, root):
    before, size = rows_of(twostream.open_store(root)), shard_bytes(root)
    result = prune(twostream.open_store(root))
    assert result == {"videos": 1, "rows": 30 + 29, "shards": 2, "bytes": size - shard_bytes(root)}
    store, pieces = extract_here(videos, root)
    assert (pieces, list(store.failures), verify(store)) == ([], ["walk/a.mp4"], [])
    np.testing.assert_equal(rows_of(store), before)
    assert prune(store)["shards"] == 0


def test_rows_behind_a_name_that_another_dataset_took_stay(videos, store, tmp_path):
    (tmp_path / "other/walk").mkdir(parents=True)
    encode(tmp_path / "other/walk/a.mp4", greys([9, 9]))
    assert prune(extract_here(tmp_path / "other", store.root)[0])["rows"] == 0
    assert extract_here(videos, store.root)[1] == []


def test_a_kill_at_any_write_loses_nothing_and_the_next_prune_finishes(root, monkeypatch):
    before = rows_of(twostream.open_store(root))

    def mortal(real, countdown):
        def call(*arguments):
            if not next(countdown):
                raise KeyboardInterrupt
            return real(*arguments)

        return call

    for writes in range(10):  # In each layer, two files are written and three deleted.
        copy = shutil.copytree(root, root.with_name(f"killed-{writes}"))
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            countdown = itertools.count(writes, -1)
            for name in ("writing", "delete"):
                patch.setattr(LocalLocation, name, mortal(getattr(LocalLocation, name), countdown))
            prune(twostream.open_store(copy))
        np.testing.assert_equal(rows_of(twostream.open_store(copy)), before)
        prune(twostream.open_store(copy))
        np.testing.assert_equal(rows_of(twostream.open_store(copy)), before)
        assert sum(pq.read_table(copy / "frames/commits")["rows"].to_pylist()) == 12


def test_with_damaged_names_nothing_is_dropped(root):
    size = shard_bytes(root)
    min((root / "names").iterdir()).write_bytes(b"rubbish")
    with pytest.raises(JobError, match="not known which rows are in use"):
        prune(twostream.open_store(root))
    assert shard_bytes(root) == size
