"""A store as the tree and list files that MMAction2's RawframeDataset reads."""

import os
import re
from concurrent.futures import ThreadPoolExecutor

import cv2

from twostream.datasets.catalog import Catalog
from twostream.datasets.sample import Sample
from twostream.errors import InputError
from twostream.exchange.rawframes import encode_component
from twostream.storage import Location
from twostream.store.layers import FRAMES, Layer
from twostream.store.reader import Store

_LIST_NAMES = {"train": "train", "validation": "val", "test": "test"}
_FRAMES_A_READ = 32


def export_rawframes(
    store: Store, layer: Layer | None, catalog: Catalog, out: Location, bound: float
) -> int:
    """Writes a folder for each sample, and returns their number."""
    samples: dict[str, Sample] = {}
    for sample in (sample for subset in catalog.subsets.values() for sample in subset):
        if (other := samples.setdefault(_folder_name(sample), sample)).id != sample.id:
            raise InputError(
                f"{other.id!r} and {sample.id!r} would share the folder {_folder_name(sample)!r}."
            )

    def write(name: str) -> int:
        return _write_folder(store, layer, samples[name], out / "rawframes" / name, bound)

    cv2.setNumThreads(1)
    with ThreadPoolExecutor(2 * (os.cpu_count() or 1)) as pool:
        counts = dict(zip(samples, pool.map(write, samples), strict=True))

    for subset, members in catalog.subsets.items():
        lines = (
            " ".join(map(str, (name := _folder_name(sample), counts[name], *sample.labels))) + "\n"
            for sample in members
        )
        (out / f"{_LIST_NAMES[subset]}_rawframes.txt").write_bytes("".join(lines).encode())
    (out / "label_map.txt").write_bytes("".join(f"{name}\n" for name in catalog.classes).encode())
    return len(samples)


def _folder_name(sample: Sample) -> str:
    span = sample.id.removeprefix(sample.video)
    # The list files are split at white space, so a folder's name can have none.
    return re.sub(r"\s", "_", re.sub(r"(?<=[^/])\.[^./]*$", "", sample.video) + span)


def _write_folder(
    store: Store, layer: Layer | None, sample: Sample, folder: Location, bound: float
) -> int:
    """Returns the count for the list: with flow that of the fields, to serve both modalities."""
    video = store.video(sample.content)
    frames = video.frames_between(sample.start, sample.end)
    for at in range(0, len(frames), _FRAMES_A_READ):
        rows = frames[at : at + _FRAMES_A_READ]
        for number, jpeg in enumerate(video.blobs(FRAMES, rows), at + 1):
            (folder / f"img_{number:05d}.jpg").write_bytes(bytes(jpeg))
        fields = video.flow(layer, frames[:-1][at : at + _FRAMES_A_READ]) if layer else ()
        for number, field in enumerate(fields, at + 1):
            for axis, name in enumerate("xy"):
                component = encode_component(field[..., axis], bound)
                (folder / f"flow_{name}_{number:05d}.jpg").write_bytes(component)
    return len(frames) - bool(layer)
