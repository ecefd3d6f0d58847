"""Time `events` from raw video and `detect`, beside a script on a frozen video model.

    python -m benchmarks.events VIDEOS LABELS [--keep FOLDER]

Every row is a fresh process, imports included, with the pretrained weights already downloaded.
"""

import argparse
import multiprocessing
import os
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from itertools import groupby, pairwise
from pathlib import Path

import av
import numpy as np
import pyarrow.parquet as pq

from benchmarks.page import machine, publish, table
from benchmarks.timing import TWOSTREAM, command
from twostream.datasets.catalog import Catalog, open_catalog
from twostream.datasets.config import DataConfig
from twostream.datasets.sample import Sample
from twostream.events import metrics
from twostream.events.steps import Detection
from twostream.storage import locate

WINDOW_SECONDS, BACKGROUND = 2, -1
MEASURES = {"f1_25": "F1@25", "f1_50": "F1@50", "frame_f1": "Frame F1", "map": "mAP"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("videos", type=lambda path: Path(path).resolve())
    parser.add_argument("labels", type=lambda path: Path(path).resolve())
    parser.add_argument("--keep", type=Path, help="a new folder in which to keep the work")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (work := (arguments.keep or Path(scratch)).resolve()).mkdir(parents=True, exist_ok=True)
        config = DataConfig(videos=str(arguments.videos), splits=str(arguments.labels), events=True)
        catalog = open_catalog(config, locate(scratch), save=False)
        with chdir(work):
            began = time.perf_counter()
            result = command(
                "run", "events", f"data.videos={config.videos}", f"data.splits={config.splits}"
            )
            seconds = f"{time.perf_counter() - began:.0f}"
            rows = [
                [title, seconds * (stream == "fused")]
                + [f"{result[measure][stream]:.3f}" for measure in MEASURES]
                for stream, title in (
                    ("fused", f"`run events`, fused (`{result['fusion']}`)"),
                    ("rgb", "Its RGB stream"),
                    ("flow", "Its flow stream"),
                )
            ]
            detections = _detect(result, [arguments.videos / s.video for s in catalog.test])
        rows.append(_script(catalog))
    minutes = sum(_seconds(arguments.videos / file.id) for file in catalog.files) / 60
    publish(
        "events",
        table(["", "Seconds", *MEASURES.values()], rows),
        table(["`detect` on", "Minutes", "Seconds", "Times real time", "Peak MB"], detections),
        f"{len(catalog.files)} recordings of {minutes:.0f} minutes in all, with "
        f"{result['events']} test events. " + machine("torch", "ray"),
    )


def _detect(result: dict, tested: list[Path]) -> list[list[str]]:
    def row(title: str, videos: list[Path]) -> list[str]:
        length, began = sum(map(_seconds, videos)), time.perf_counter()
        # Each row has an output of its own, since `detect` would resume from another's.
        arguments = ["detect", result["model"], *map(str, videos), "--out", f"{title}.parquet"]
        _, status, usage = os.wait4(subprocess.Popen([*TWOSTREAM, *arguments]).pid, 0)
        took = time.perf_counter() - began
        if status:
            raise SystemExit("`detect` failed.")
        peak = f"{usage.ru_maxrss / 1024:.0f}" if len(videos) == 1 else ""
        return [title, f"{length / 60:.1f}", f"{took:.0f}", f"{length / took:.1f}", peak]

    rows = [row("The test recordings", tested)]
    columns = ["start", "end", "label"]
    scored = pq.read_table(f"{result['scores']}/fused.parquet", columns=columns)
    if pq.read_table("The test recordings.parquet", columns=columns) != scored:
        raise SystemExit("`detect` did not find the events that `run` scored.")
    recording = sorted(tested, key=_seconds)[len(tested) // 2]
    return [
        *rows,
        row("One of them", [recording]),
        row("The same, ten times over", [_repeated(recording, 10, Path("long.mp4"))]),
    ]


def _repeated(source: Path, times: int, target: Path) -> Path:
    with av.open(target, "w") as output:
        stream = None
        for number in range(times):
            with av.open(source) as container:
                video = container.streams.video[0]
                stream = stream or output.add_stream_from_template(video)
                for packet in container.demux(video):
                    if packet.size:
                        packet.pts += number * video.duration
                        packet.dts += number * video.duration
                        packet.stream = stream
                        output.mux(packet)
    return target


def _seconds(video: Path) -> float:
    with av.open(video) as container:
        return container.duration / av.time_base


def _script(catalog: Catalog) -> list[str]:
    """Classify each window of two seconds, and join the neighbours that agree."""

    def windows(sample: Sample) -> list[tuple[str, float, float, str]]:
        path, events = str(catalog.root / sample.video), catalog.annotations[sample.video].events
        rows = []
        for start, end in pairwise(np.arange(0, _seconds(Path(path)), WINDOW_SECONDS).tolist()):
            during = (each.label for each in events if each.start <= (start + end) / 2 < each.end)
            rows.append((path, start, end, str(next(during, BACKGROUND))))
        return rows

    train = [row for sample in catalog.train + catalog.validation for row in windows(sample)]
    test = {sample: windows(sample) for sample in catalog.test}
    began = time.perf_counter()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        every_window = [row for rows in test.values() for row in rows]
        labels = iter(pool.submit(_classify, train, every_window).result())
    seconds, compared = time.perf_counter() - began, []
    for sample, rows in test.items():
        found, start = [], 0
        for label, run in groupby([int(next(labels)) for _ in rows]):
            end = start + WINDOW_SECONDS * len(list(run))
            found += [Detection(start, end, label, end - start)] * (label != BACKGROUND)
            start = end
        length, annotation = _seconds(Path(rows[0][0])), catalog.annotations[sample.video]
        compared.append(
            metrics.compare(sample, annotation, found, length, 0.32, len(catalog.classes))
        )
    scores = metrics.all_metrics(compared)
    return ["The script", f"{seconds:.0f}", *(f"{scores[measure]:.3f}" for measure in MEASURES)]


def _classify(train: list, test: list) -> list[str]:
    from benchmarks.frozen_script import classify

    return classify(train, test)[0]


if __name__ == "__main__":
    main()
