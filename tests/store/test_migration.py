"""A store of format 1 is read as it is, and its rows are adopted by the files that they show."""

import os
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import twostream
from made_stores import documented_rows, extract_here, files_of, flow_layer, snapshot
from twostream.config import fingerprint
from twostream.extraction.plan import plan
from twostream.storage import locate
from twostream.store import migration
from twostream.store.layers import FRAMES
from twostream.store.names import Names
from twostream.store.naming import default_store, record_names
from twostream.store.prune import prune
from twostream.store.upkeep import prepare_store, verify
from twostream.video import decode
from twostream.video.config import FrameConfig

FORMAT_1 = Path(__file__).parents[1] / "formats/1"
CLIP = "pan é.mp4"
WHOLE_FRAMES = FrameConfig(short_side=None)


@pytest.fixture
def root(tmp_path):
    return shutil.copytree(FORMAT_1 / "store", tmp_path / "stores/old")


@pytest.fixture
def videos(tmp_path):
    """The clip as it was when the store was made."""
    (tmp_path / "videos").mkdir()
    file = shutil.copy(FORMAT_1 / "right.mp4", tmp_path / "videos" / CLIP)
    record = pq.read_table(FORMAT_1 / "store/frames/commits").to_pylist()
    (source,) = (row["source"] for row in record if row["video"] == CLIP)
    os.utime(file, ns=(0, int(source.split("-")[1])))
    return tmp_path / "videos"


def extract(videos, root, method="block"):
    return extract_here(videos, root, method, ("forward", "backward"))


def test_it_stands_in_for_its_videos_without_a_write(root):
    before, layers = snapshot(root), [FRAMES, flow_layer("block")]
    store = prepare_store(locate(root), WHOLE_FRAMES, layers, can_mend=False)
    empty, clip = files = store.files()
    assert plan(record_names(store, store.root, files, [empty.id, CLIP]), files, layers) == []
    assert (clip.id, clip.size) == (CLIP, (FORMAT_1 / "right.mp4").stat().st_size)
    np.testing.assert_allclose(store.video(clip.content).times, [0, 0.04, 0.08, 0.12, 0.16])
    assert store.failure(empty.content)
    assert snapshot(root) == before


def test_its_rows_are_adopted_once_and_then_follow_their_content(videos, root, monkeypatch):
    flow = twostream.open_store(root).flow(CLIP, range(4))
    store, pieces = extract(videos, root)
    assert (pieces, store.ids, store.format, verify(store)) == ([], [CLIP], 2, [])
    assert prune(store) == {"videos": 0, "rows": 0, "shards": 0, "bytes": 0}
    monkeypatch.delattr(migration, "_list_again")
    (videos / CLIP).rename(videos / "moved.mp4")
    store, pieces = extract(videos, root)
    assert (pieces, store.ids) == ([], ["moved.mp4"])
    np.testing.assert_array_equal(store.flow("moved.mp4", range(4)), flow)


def test_both_documented_queries_read_adopted_and_new_rows(videos, root):
    extract(videos, root)
    store, pieces = extract(videos, root, "tvl1")
    assert FRAMES not in pieces[0].layers
    for layer in (flow_layer("block"), flow_layer("tvl1")):
        for query in ("commits", "names"):
            rows = documented_rows(store, layer, query)
            assert [row[:2] for row in rows] == [(CLIP, t) for t in range(4)]


def test_a_kill_during_adoption_loses_nothing(videos, root, monkeypatch):
    def kill(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Names, "append", kill)
        extract(videos, root)
    assert len(twostream.open_store(root).flow(CLIP, range(4))) == 4
    assert extract(videos, root)[1] == []


def decoding_as(monkeypatch, change, since=0):
    """Stands for a twin of the same name, size and time, or for a decoder that was corrected."""
    real = decode.pick_frames

    def pick_frames(*call):
        return {t: change(frame) if t >= since else frame for t, frame in real(*call).items()}

    monkeypatch.setattr(decode, "pick_frames", pick_frames)


@pytest.mark.parametrize(
    "change", [np.zeros_like, lambda frame: frame - frame // 8, np.fliplr, np.rot90]
)
def test_a_file_that_decodes_otherwise_is_extracted_afresh(videos, root, monkeypatch, change):
    decoding_as(monkeypatch, change)
    store, (piece,) = extract(videos, root)
    assert (len(piece.layers), store.ids) == (3, [CLIP])
    assert prune(store)["rows"] == 5 + 4 + 4


def test_a_twin_that_only_begins_alike_is_extracted_afresh(videos, root, monkeypatch):
    decoding_as(monkeypatch, np.zeros_like, since=1)
    assert len(extract(videos, root)[1]) == 1


def test_only_a_default_store_forgets_the_files_deleted_before_the_upgrade(videos, root):
    default = shutil.copytree(root, root.with_name(fingerprint(str(videos), WHOLE_FRAMES)))
    assert list(extract(videos, root)[0].failures) == ["empty.avi"]  # It may be another dataset's.
    assert extract(videos, default)[0].failures == {}


def test_a_file_whose_rate_was_misread_is_extracted_afresh(videos, root, monkeypatch):
    real = decode.probe
    monkeypatch.setattr(decode, "probe", lambda *call: real(*call)._replace(fps=30.0))
    assert len(extract(videos, root)[1]) == 1


def test_a_clip_that_moved_before_the_upgrade_loses_its_old_id(videos, root):
    (videos / "class").mkdir()
    (videos / CLIP).rename(videos / "class" / CLIP)
    assert extract(videos, root)[0].ids == [f"class/{CLIP}"]


def test_it_is_found_by_its_old_name_or_by_its_videos(videos, root, monkeypatch):
    def found():
        stores = locate(root.parent)
        return default_store(stores, locate(videos), WHOLE_FRAMES, files_of(videos)).name

    assert found() == "old"
    decoding_as(monkeypatch, np.zeros_like)
    assert found() != "old"
    name = fingerprint(str(videos), WHOLE_FRAMES)
    root.rename(root.with_name(name))
    assert found() == name
