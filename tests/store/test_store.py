"""The store gives back what was put in, to us and to DuckDB, and owns up to damage."""

import os
import struct

import cv2
import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import twostream
from made_stores import documented_rows, extract_here, flow_layer
from twostream.datasets.sample import VideoFile
from twostream.errors import InputError, JobError
from twostream.storage import locate
from twostream.storage.local import LocalLocation
from twostream.store.layers import FRAMES
from twostream.store.naming import record_names
from twostream.store.shard import Segment, Shard, write_shard
from twostream.store.upkeep import prepare_store, verify
from twostream.video.config import FrameConfig
from video_files import difference, panning


def test_frames_and_flow_come_back_in_the_order_asked(store):
    assert store.ids == ["walk/a.mp4", "walk/b.mp4"]
    assert (store.num_frames("walk/a.mp4"), store.fps("walk/a.mp4")) == (30, 25)
    frames = store.frames("walk/a.mp4", [29, 0, 0, 7])
    nearest = [np.argmin([difference(frame, each) for each in panning(30)]) for frame in frames]
    assert nearest == [29, 0, 0, 7]
    flow = store.flow("walk/a.mp4", range(29))
    assert (flow.shape, flow.dtype) == ((29, 48, 64, 2), np.float32)
    np.testing.assert_allclose(np.median(flow, axis=(1, 2)), [[1, 0]] * 29, atol=0.15)
    assert store.flow("walk/a.mp4", []).shape == (0, 48, 64, 2)


def test_what_is_not_there_is_named(store, tmp_path):
    with pytest.raises(IndexError, match="0 to 28"):
        store.flow("walk/a.mp4", [29])
    with pytest.raises(IndexError, match="-1"):
        store.frames("walk/a.mp4", [-1])
    with pytest.raises(InputError, match=r"did you mean 'walk/a\.mp4'"):
        store.num_frames("walk/a.mp")
    with pytest.raises(InputError, match="no store"):
        twostream.open_store(tmp_path / "videos")


def test_with_several_flow_layers_one_must_be_named(videos, store, tmp_path):
    store, pieces = extract_here(videos, tmp_path / "store", "block", ("forward", "backward"))
    assert all(FRAMES not in piece.layers for piece in pieces)
    with pytest.raises(InputError, match="2 forward flow layers"):
        store.flow("walk/b.mp4", [0])
    np.testing.assert_allclose(store.flow("walk/b.mp4", [3], "block")[0, 20, 30], [1, 0], atol=0.1)
    backward = store.flow("walk/b.mp4", [3], direction="backward")
    np.testing.assert_allclose(backward[0, 20, 30], [-1, 0], atol=0.1)


def test_ten_fields_cost_one_read_of_hardly_more_than_their_bytes(store, monkeypatch):
    reads, real = [], LocalLocation.read_range
    monkeypatch.setattr(
        LocalLocation, "read_range", lambda *call: reads.append(call[2]) or real(*call)
    )
    store.flow("walk/a.mp4", range(5, 15))
    rows = pq.read_table(f"{store.root}/{flow_layer().name}/shards").to_pylist()
    needed = sum(
        len(r["jpeg"]) for r in rows if r["video"] == "walk/a.mp4" and 5 <= r["index"] < 15
    )
    assert reads == [needed + 10 * 4]


@pytest.mark.parametrize("query", ["commits", "names"])
def test_duckdb_alone_reads_it_as_documented(store, query):
    rows = documented_rows(store, flow_layer(), query)
    assert [row[:2] for row in rows[:2]] == [("walk/a.mp4", 0), ("walk/a.mp4", 1)]
    assert len(rows) == 29 + 11
    jpeg = rows[3][2]
    levels = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE).reshape(2, 48, 64)
    field = (levels - 128.0) * struct.unpack_from("<f", jpeg, 24)[0]
    np.testing.assert_allclose(
        field.transpose(1, 2, 0), store.flow("walk/a.mp4", [3])[0], atol=1e-5
    )


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.text(min_size=1), st.lists(st.binary(min_size=1, max_size=300), min_size=2, max_size=9))
def test_any_id_and_any_bytes_survive(tmp_path_factory, video, rows):
    root = locate(tmp_path_factory.mktemp("store"))
    prepare_store(root, FrameConfig(), [FRAMES])
    with write_shard(root / "frames") as writer:
        writer.add(Segment(video, "other", 1), rows[::-1])
        writer.add(Segment(video, "content", 1), rows)
    files = [VideoFile(video, "content", 1, 1)]
    store = record_names(twostream.open_store(root), root.parent, files, [video])
    assert store.ids == [video]
    assert [bytes(row) for row in store.video("content").blobs(FRAMES, range(len(rows)))] == rows


def test_a_record_is_read_once_however_many_shards_there_are(tmp_path, monkeypatch):
    root = locate(tmp_path)
    prepare_store(root, FrameConfig(), [FRAMES])
    with write_shard(root / "frames") as writer:
        writer.add(Segment("a", "0", 1), [b"x", b"y"])
    record = pq.read_table(writer.shard.commit.uri)
    for name in map(str, range(1, 1100)):
        copy = Shard(root / "frames", name)
        os.link(writer.shard.data.uri, copy.data.uri)
        pq.write_table(record.set_column(1, "source", [[name]]), copy.commit.uri)
    store = twostream.open_store(root)
    for _ in range(2):
        assert all(store.video(str(n)).blobs(FRAMES, [1]) == [b"y"] for n in range(1100))
        monkeypatch.setattr(Shard, "read_record", None)


@pytest.mark.parametrize("content", ["0" * 32, "9f" * 16 + "-3", "1" * 32 + "-2"])
def test_a_digest_is_never_taken_for_a_source_of_format_1(tmp_path, content):
    prepare_store(locate(tmp_path), FrameConfig(), [FRAMES])
    with write_shard(locate(tmp_path / "frames")) as writer:
        writer.add(Segment("a", content, 1), [b"x", b"y"])
    store = twostream.open_store(tmp_path)
    assert (store.video(content).num_frames, store.files()) == (2, [])


def test_an_interrupted_shard_does_not_count(tmp_path):
    root = locate(tmp_path)
    prepare_store(root, FrameConfig(), [FRAMES])
    with pytest.raises(KeyboardInterrupt), write_shard(root / "frames") as writer:
        writer.add(Segment("a", "1-1", 1), [b"x", b"y"])
        raise KeyboardInterrupt
    assert twostream.open_store(root).ids == []
    assert not list(tmp_path.glob("frames/shards/*"))


def flip_a_byte(path, keep_time=False):
    before, content = path.stat(), bytearray(path.read_bytes())
    content[len(content) // 3] ^= 0xFF
    path.write_bytes(content)
    later = before.st_mtime_ns + (0 if keep_time else 10**10)
    os.utime(path, ns=(later, later))


@pytest.mark.parametrize(
    ("folder", "harm"),
    [
        ("shards", flip_a_byte),
        ("shards", lambda path: path.write_bytes(path.read_bytes()[:500])),
        ("shards", lambda path: path.unlink()),
        ("commits", lambda path: path.write_bytes(b"rubbish")),
    ],
)
def test_the_next_extraction_mends_damage(videos, store, tmp_path, folder, harm):
    sound = store.frames("walk/a.mp4", range(30))
    harm(next((tmp_path / "store/frames" / folder).iterdir()))
    mended, pieces = extract_here(videos, tmp_path / "store")
    assert {piece.layers for piece in pieces} == {(FRAMES,)}
    np.testing.assert_array_equal(mended.frames("walk/a.mp4", range(30)), sound)
    assert verify(mended) == []


def test_silent_damage_is_an_error_when_read_and_is_then_mended(videos, store, tmp_path):
    flip_a_byte(next((tmp_path / "store/frames/shards").iterdir()), keep_time=True)
    with pytest.raises(JobError, match="damaged; `twostream extract` mends it"):
        store.frames("walk/a.mp4", range(30))
    mended, _ = extract_here(videos, tmp_path / "store")
    assert mended.frames("walk/a.mp4", range(30)).shape == (30, 48, 64, 3)


def test_other_frame_settings_and_newer_formats_are_refused_by_name(videos, store, tmp_path):
    with pytest.raises(InputError, match=r"data\.short_side=None, not 32"):
        extract_here(videos, tmp_path / "store", short_side=32)
    (store.root / "store.json").write_json({"format": 3})
    with pytest.raises(InputError, match="has format 3"):
        twostream.open_store(store.root)
