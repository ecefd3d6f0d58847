"""A store as the tree and list files that MMAction2's RawframeDataset reads."""

import os
import re
from concurrent.futures import ThreadPoolExecutor

import cv2

from twostream.datasets.catalog import Catalog
from twostream.errors import InputError
from twostream.exchange.rawframes import encode_component
from twostream.storage import Location
from twostream.store.layers import FRAMES, Layer
from twostream.store.reader import Store

_LIST_NAMES = {"train": "train", "validation": "val", "test": "test"}


def export_rawframes(
    store: Store, layer: Layer | None, catalog: Catalog, out: Location, bound: float
) -> int:
    """Returns the number of videos."""
    folders: dict[str, str] = {}
    for video in catalog.videos:
        # The list files are split at white space, so a folder's name can have none.
        folder = re.sub(r"\s", "_", video.id.rpartition(".")[0] or video.id)
        if (other := folders.setdefault(folder, video.id)) != video.id:
            raise InputError(f"{other!r} and {video.id!r} would share the folder {folder!r}.")
    folder_of = {video: folder for folder, video in folders.items()}

    def write(video: str) -> None:
        folder, count = out / "rawframes" / folder_of[video], store.num_frames(video)
        for t in range(count):
            (folder / f"img_{t + 1:05d}.jpg").write_bytes(bytes(store.blobs(FRAMES, video, [t])[0]))
            if layer and t < count - 1:
                (field,) = store.flow(video, [t], layer.name)
                for axis, name in enumerate("xy"):
                    jpeg = encode_component(field[..., axis], bound)
                    (folder / f"flow_{name}_{t + 1:05d}.jpg").write_bytes(jpeg)

    cv2.setNumThreads(1)
    with ThreadPoolExecutor(2 * (os.cpu_count() or 1)) as pool:
        list(pool.map(write, folder_of))

    for part, videos in catalog.parts.items():
        # With flow, the count is that of the fields, so that one list serves both modalities.
        lines = (
            f"{folder_of[v.id]} {store.num_frames(v.id) - bool(layer)} {v.label}\n" for v in videos
        )
        (out / f"{_LIST_NAMES[part]}_rawframes.txt").write_bytes("".join(lines).encode())
    (out / "label_map.txt").write_bytes("".join(f"{name}\n" for name in catalog.classes).encode())
    return len(folder_of)
