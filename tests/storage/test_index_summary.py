import pytest

from twostream.storage import locate
from twostream.store import index
from twostream.store.index import LayerIndex
from twostream.store.shard import Segment, Shard, write_shard

SHARDS = [
    [Segment(None, "v1", 1), Segment(None, "b1", 1, error="It is empty.", modified_ns=7)],
    [Segment(None, "l1", 1, start=0, last=False), Segment(None, "v2", 2, fps=29.97)],
    [Segment(None, "l1", 1, start=2048), Segment(None, "e1", 1)],
]


def add(root, segments):
    with write_shard(root) as writer:
        for segment in segments:
            writer.add(segment)


def segments_of(root):
    layer = LayerIndex(root)
    placed = [each for key in ("v1", "v2", "b1", "l1", "e1", "n1") for each in layer.placed(key)]
    for segment, shard in placed:
        assert segment._asdict() in shard.read_record(Segment._fields).to_pylist()
    return {segment for segment, _ in placed}


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setattr(index, "SUMMARY_AFTER_RECORDS", 2)
    for segments in SHARDS:
        add(locate(tmp_path), segments)
    LayerIndex(locate(tmp_path)).update_summary()
    return locate(tmp_path)


def test_a_summary_stands_in_for_the_records(root, monkeypatch):
    assert segments_of(root) == {segment for shard in SHARDS for segment in shard}
    monkeypatch.delattr(Shard, "read_record")
    layer = LayerIndex(root)
    assert layer.failures("b1")[0].error == "It is empty."
    assert [layer.missing_starts(content) for content in ("v1", "l1", "n1")] == [[], [1024], [0]]
    assert layer.shard_sizes == {shard: shard.data.size() for shard in layer.commits}


def test_records_that_came_went_or_changed_since_overrule_it(root):
    layer = LayerIndex(root)
    layer.placed("b1")[0].shard.delete()
    layer.placed("e1")[0].shard.commit.write_bytes(b"damaged")
    add(root, [Segment(None, "n1", 3)])
    assert segments_of(root) == {*SHARDS[1], Segment(None, "n1", 3)}


def test_a_damaged_summary_is_ignored(root):
    summary = root / "index.parquet"
    content = summary.read_bytes()
    for damaged in (content[:100], content[:40] + bytes(200) + content[240:]):
        summary.write_bytes(damaged)
        assert segments_of(root) == {segment for shard in SHARDS for segment in shard}
