"""Making a store, and finding and dropping what is damaged in it."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

from twostream.errors import InputError
from twostream.storage import Location
from twostream.store.index import LayerIndex
from twostream.store.layers import FRAMES, Layer
from twostream.store.reader import FORMAT, Store, is_store
from twostream.store.shard import Shard
from twostream.video.config import FrameConfig

_ABANDONED_AFTER_NS = 24 * 3600 * 10**9  # anything younger may belong to a running job


def prepare_store(
    root: Location, frames: FrameConfig, layers: Iterable[Layer], can_mend: bool = True
) -> Store:
    """The store at `root`, made if need be, ready for these layers and rid of damaged shards.

    Unless the caller `can_mend` them, they are the only copy of their other rows, and stay.
    """
    if not is_store(root):
        (root / "store.json").write_json({"format": FORMAT, "frames": frames})
    store = Store(root)
    store.require_frames(frames)
    damaged: list[Shard] = []
    for layer in layers:
        if not (description := root / layer.name / "layer.json").is_file():
            upgrade(store)
            description.write_json(layer.model_dump(exclude={"step"} if layer.step == 1 else None))
        damaged += _audit(store.index(layer))
        store.index(layer).update_summary()
    if damaged and not can_mend:
        raise InputError(
            f"The shard {damaged[0].data} is damaged, and data.videos names only the store; "
            "restore that file, or extract or import into the store again."
        )
    for shard in damaged:
        shard.delete()
    return Store(root) if damaged else store


def upgrade(store: Store) -> None:
    """Mark the store as of this format, before writing what an older release would misread."""
    if store.format < FORMAT:
        (store.root / "store.json").write_json({"format": FORMAT, "frames": store.frame_config})
        store.format = FORMAT


def verify(store: Store) -> list[Shard]:
    """Check every shard's checksum, and report the damaged ones to the next extraction."""
    indexes = [store.index(layer) for layer in (FRAMES, *store.flow_layers)]
    damaged = [shard for index in indexes for shard in index.commits if not shard.is_sound()]
    for shard in damaged:
        shard.report_damage()
    return damaged


def _audit(index: LayerIndex) -> Iterator[Shard]:
    """Yield damaged shards, reading only those that a listing or a reader makes suspect."""
    files = {entry.path: entry for entry in (index.root / "shards").walk()}
    reported = {entry.path for entry in (index.root / "damaged").walk()}
    for shard, commit in index.commits.items():
        file = files.pop(shard.data.name, None)
        if (
            file
            and file.size == index.shard_sizes.get(shard)
            and file.modified_ns <= commit.modified_ns
            and shard.name not in reported
        ):
            continue
        if shard.is_sound():
            with suppress(OSError):  # the store may be read-only
                shard.damage_report.delete()
                shard.commit.write_bytes(shard.commit.read_bytes())  # newer than its shard again
        else:
            yield shard
    for uncommitted in files.values():
        if time.time_ns() - uncommitted.modified_ns > _ABANDONED_AFTER_NS:
            with suppress(OSError):
                (index.root / "shards" / uncommitted.path).delete()
