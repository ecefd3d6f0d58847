"""Counts and sizes of what a store holds."""

from typing import Any

from twostream.store.layers import FRAMES, Layer
from twostream.store.reader import Store


def summarise(store: Store) -> dict[str, Any]:
    layers = [_layer(store, layer) for layer in (FRAMES, *store.flow_layers)]
    return {
        "store": str(store.root),
        "videos": len(store.ids),
        "frames": layers[0]["rows"],
        "bytes": sum(layer["bytes"] for layer in layers),
        "frame_settings": store.frame_config.model_dump(),
        "layers": layers,
        "failed": [{"video": video, "reason": why} for video, why in store.failures.items()],
    }


def _layer(store: Store, layer: Layer) -> dict[str, Any]:
    contents = {store.names.contents[video] for video in store.ids}
    sizes = store.index(layer).shard_sizes
    return {
        "name": layer.name,
        "flow": layer.flow,
        "step": layer.step,
        "videos": sum(store.holds(layer, store.names.contents[video]) for video in store.ids),
        "rows": sum(rows for rows, _ in store.index(layer).lengths(contents)),
        "shards": len(sizes),
        "bytes": sum(sizes.values()),
    }
