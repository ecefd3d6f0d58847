"""Dropping the rows that no name refers to any more."""

from collections import Counter
from functools import cache

from twostream.errors import JobError
from twostream.store.index import LayerIndex, Placed
from twostream.store.layers import FRAMES
from twostream.store.ranges import read_ranges, row_range
from twostream.store.reader import Store
from twostream.store.shard import Segment, Shard, content_of, write_shard


def prune(store: Store) -> dict[str, int]:
    """Returns the `videos` and `rows` dropped, the `shards` replaced and the `bytes` freed.

    A shard is deleted only after its successor is committed, so a kill loses nothing.
    """
    # A job records its names before its rows, so names that are read last cover every row seen.
    store = Store(store.root)
    indexes = [store.index(layer) for layer in (*store.flow_layers, FRAMES)]
    if damaged := store.names.damaged:
        raise JobError(
            f"{damaged[0]} is damaged, so it is not known which rows are in use; restore it, or "
            "delete it and extract every dataset of this store again."
        )
    named = {content for names in store.names.by_origin.values() for content in names.values()}
    dropped: set[str] = set()
    counts = Counter(rows=0, shards=0, bytes=0)
    for index in indexes:
        counts.update(_prune_layer(index, named, dropped))
    return {"videos": len(dropped), **counts}


def _prune_layer(index: LayerIndex, named: set[str], dropped: set[str]) -> Counter[str]:
    counts: Counter[str] = Counter()
    keepers: dict[tuple[str, int], Shard | None] = {}  # None for a shard that was written just now
    is_sound = cache(Shard.is_sound)

    def is_needed(segment: Segment, shard: Shard) -> bool:
        content = content_of(segment.video, segment.source)
        if content not in named or segment.error:
            return content in named
        # Of two copies the later one goes, unless the earlier one is damaged.
        if (key := (content, segment.start)) in keepers:
            keeper = keepers[key]
            if keeper is None or is_sound(keeper):
                return False
        keepers[key] = shard
        return True

    for shard, size in index.shard_sizes.items():
        segments = [Segment(**row) for row in shard.read_record(Segment._fields).to_pylist()]
        kept = [segment for segment in segments if is_needed(segment, shard)]
        offsets = {segment.offset for segment in kept}  # Adopted rows are listed twice.
        dead = {each.offset: each for each in segments if each.rows and each.offset not in offsets}
        if kept and not dead:
            continue
        if kept:
            size -= _rewrite(index, shard, kept)
            keepers |= {
                (content_of(*each[:2]), each.start): None for each in kept if not each.error
            }
        shard.delete()
        dropped |= {content_of(*each[:2]) for each in dead.values()} - named
        counts.update(rows=sum(each.rows for each in dead.values()), shards=1, bytes=size)
    return counts


def _rewrite(index: LayerIndex, shard: Shard, segments: list[Segment]) -> int:
    """Returns the size of the new shard."""
    with write_shard(index.root) as writer:
        for segment in segments:
            placed = Placed(segment, shard)
            whole = row_range(index, placed, slice(0, None))
            rows = read_ranges([whole])[whole] if segment.rows else []
            times = index.details.of(*placed).times if rows else None
            writer.add(segment, rows, None if times is None else times.tolist())
    return writer.shard.data.size()
