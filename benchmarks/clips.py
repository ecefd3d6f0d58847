"""Time `clips` from raw video, beside the script that it has to beat.

    python -m benchmarks.clips SECTION VIDEOS LISTS [--keep FOLDER]

SECTION is the one of docs/performance.md to fill. Every row is a fresh process, imports included,
with the pretrained weights already downloaded.
"""

import argparse
import csv
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from pathlib import Path

import numpy as np

from benchmarks.page import machine, publish, table
from benchmarks.timing import command
from twostream.datasets.catalog import Catalog, open_catalog
from twostream.datasets.config import DataConfig
from twostream.storage import locate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("section")
    parser.add_argument("videos", type=lambda path: Path(path).resolve())
    parser.add_argument("lists", type=lambda path: Path(path).resolve())
    parser.add_argument("--keep", type=Path, help="a new folder in which to keep the work")
    arguments = parser.parse_args()
    videos, lists = f"data.videos={arguments.videos}", f"data.splits={arguments.lists}"
    with tempfile.TemporaryDirectory() as scratch:
        work = (arguments.keep or Path(scratch)).resolve()
        config = DataConfig(videos=str(arguments.videos), splits=str(arguments.lists))
        catalog = open_catalog(config, locate(scratch), save=False)
        rgb_only = (videos, lists, "model.flow=null")
        rows = [
            _script(catalog),
            _timed("`extract clips model.flow=null`", work / "frames", "extract", *rgb_only),
            _timed("`run clips model.flow=null`", work / "rgb", "run", *rgb_only),
            _timed("`run clips`", work / "both", "run", videos, lists),
        ]
        relabelled = _with_five_labels_changed(catalog, work / "relabelled.csv")
        for title, changes in (
            ("Again, with five labels changed", [f"data.splits={relabelled}"]),
            ("Again, with another validation split", [lists, "data.split_seed=1"]),
        ):
            rows.append([*_timed(title, work / "both", "run", videos, *changes)[:2], "", "", ""])
    publish(
        arguments.section,
        table(["", "Seconds", "RGB top-1", "Flow", "Fused"], rows),
        f"{len(catalog.samples)} samples, {len(catalog.test)} of them for test. "
        + machine("torch", "transformers", "ray"),
    )


def _timed(title: str, folder: Path, stage: str, *overrides: str) -> list[str]:
    folder.mkdir(parents=True, exist_ok=True)
    began = time.perf_counter()
    with chdir(folder):
        top1 = command(stage, "clips", *overrides).get("top1", {})
    figures = (top1.get(stream) for stream in ("rgb", "flow", "fused"))
    seconds = f"{time.perf_counter() - began:.0f}"
    return [title, seconds, *("" if each is None else f"{each:.3f}" for each in figures)]


def _script(catalog: Catalog) -> list[str]:
    train, test = (
        [(str(catalog.root / s.video), s.start, s.end, str(s.labels[0])) for s in samples]
        for samples in (catalog.train + catalog.validation, catalog.test)
    )
    began = time.perf_counter()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        predictions = pool.submit(_classify, train, test).result()
    top1 = np.mean([label == row[-1] for label, row in zip(predictions, test, strict=True)])
    return ["The script", f"{time.perf_counter() - began:.0f}", f"{top1:.3f}", "", ""]


def _classify(train: list, test: list) -> list[str]:
    from benchmarks.frozen_script import classify

    return classify(train, test)[0]


def _with_five_labels_changed(catalog: Catalog, file: Path) -> Path:
    changed = set(catalog.train[:: len(catalog.train) // 5][:5])
    with file.open("w", newline="") as text:
        writer = csv.writer(text)
        writer.writerow(["path", "start", "end", "label", "split"])
        for sample in catalog.samples:
            label = catalog.classes[sample.labels[0] - (sample in changed)]
            span = ("", "") if sample.end is None else (sample.start, sample.end)
            writer.writerow(
                [sample.video, *span, label, "test" if sample in catalog.test else "train"]
            )
    return file


if __name__ == "__main__":
    main()
