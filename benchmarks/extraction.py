"""Time the whole of `extract` against a bare process pool, and see how a worker scales.

    python -m benchmarks.extraction VIDEOS

VIDEOS holds class folders of real clips.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np

from benchmarks.page import machine, publish, table
from twostream.datasets.catalog import Video
from twostream.extraction.plan import Piece, plan
from twostream.extraction.worker import Extraction, fill_shard
from twostream.flow.config import FlowConfig
from twostream.flow.estimator import open_estimator
from twostream.recipes.recipe import Recipe
from twostream.stages.extract import extract
from twostream.stages.job import Job
from twostream.storage import locate
from twostream.store.layers import FRAMES, Layer
from twostream.store.reader import open_store
from twostream.store.summary import summarise
from twostream.store.upkeep import prepare_store
from twostream.video.config import FrameConfig
from twostream.video.decode import read_frames
from twostream.video.encode import write_video

_CORES = os.cpu_count() or 1
_LAYERS = FRAMES, Layer.of_flow(dict(FlowConfig().identity()))
_SPAWN = multiprocessing.get_context("spawn")
_estimator = cache(open_estimator)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("videos", type=Path)
    parser.add_argument("--clips", type=int, default=80 * _CORES)
    parser.add_argument("--only", choices=("speed", "scaling"))
    arguments = parser.parse_args()
    clips = sorted(arguments.videos.resolve().glob("*/*"))
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.only != "speed":
            publish("extraction-scaling", scaling_table(clips[0], Path(scratch)))
        if arguments.only != "scaling":
            chosen = clips[:: max(len(clips) // arguments.clips, 1)]
            publish("extraction", speed_table(chosen, Path(scratch)), machine("ray", "av"))


def speed_table(clips: Sequence[Path], scratch: Path) -> str:
    warm_up = _linked(clips[:: max(len(clips) // (4 * _CORES), 1)], scratch / "warm-up")
    videos = _linked(clips, scratch / "videos")
    with ProcessPoolExecutor(_CORES, _SPAWN) as pool:
        _on_pool(pool, warm_up)
        seconds = {"A bare process pool": _on_pool(pool, videos)}
    _on_ray(warm_up)
    seconds["`twostream extract`"] = _on_ray(videos)
    stored = summarise(open_store(f"{videos}-ray"))
    frames, best = stored["frames"], seconds["A bare process pool"]
    rows = [
        [name, f"{each:.1f}", f"{frames / each / _CORES:.0f}", f"{best / each:.0%}"]
        for name, each in seconds.items()
    ]
    sizes = [layer["bytes"] / layer["rows"] / 1000 for layer in stored["layers"]]
    return (
        table(["", "Seconds", "Frames a second a core", "Of the pool's rate"], rows)
        + f"\n\n{len(clips)} clips, {frames:,} frames. The store takes {sum(sizes):.1f} KB a "
        f"frame, of which {sizes[1]:.1f} KB is flow."
    )


def scaling_table(clip: Path, scratch: Path) -> str:
    frames, rows = list(islice(read_frames(clip, FrameConfig(short_side=128)), 50)), []
    for count, length in ((1, 2_000), (1, 20_000), (20, 100), (200, 100)):
        folder = scratch / f"{count}x{length}"
        folder.mkdir()
        write_video(folder / "0.mp4", islice(cycle(frames + frames[::-1]), length), 25)
        for number in range(1, count):
            (folder / f"{number}.mp4").symlink_to(folder / "0.mp4")
        with ProcessPoolExecutor(1, _SPAWN) as fresh:
            seconds, megabytes = fresh.submit(_measured, folder).result()
        rows.append([str(count), f"{length:,}", f"{seconds:.1f}", f"{megabytes:.0f}"])
    return table(["Videos", "Frames each", "CPU seconds", "Peak memory, MB"], rows)


class _Pieces:
    def __init__(self, pieces: list[Piece]) -> None:
        self._waiting = pieces

    def next(self, frames_done: int, full: bool) -> Piece | None:
        return self._waiting.pop(0) if self._waiting else None

    def add(self, pieces: list[Piece]) -> None:
        self._waiting += pieces


def _planned(videos: Path, frames: FrameConfig) -> tuple[Extraction, list[Piece]]:
    root, store = locate(videos), locate(f"{videos}-pool")
    listed = [Video(e.path, 0, "", e.size, e.modified_ns) for e in root.walk()]
    pieces = plan(prepare_store(store, frames, _LAYERS), listed, _LAYERS)
    return Extraction(root, store, frames, 120, time.time_ns()), pieces


def _fill(job: Extraction, pieces: list[Piece]) -> None:
    cv2.setNumThreads(1)
    fill_shard(job, _Pieces(pieces), _estimator(FlowConfig(device="cpu")))


def _on_pool(pool: ProcessPoolExecutor, videos: Path) -> float:
    """The same work, largest file first, with a shard for each video."""
    job, pieces = _planned(videos, FrameConfig())
    began = time.perf_counter()
    list(pool.map(_fill, [job] * len(pieces), ([piece] for piece in pieces)))
    return time.perf_counter() - began


def _on_ray(videos: Path) -> float:
    places = {
        "data.videos": str(videos),
        "store": f"{videos}-ray",
        "output": str(videos.parent / "output"),
        "tracking.uri": f"sqlite:///{videos.parent}/mlflow.db",
    }
    began = time.perf_counter()
    with Job(Recipe.build({"flow": {"device": "cpu"}}, places), trains=False) as job:
        extract(job)
    return time.perf_counter() - began


def _measured(videos: Path) -> tuple[float, float]:
    job, pieces = _planned(videos, FrameConfig(short_side=128))
    first_two = list(islice(read_frames(videos / "0.mp4", job.frames), 2))
    _estimator(FlowConfig(device="cpu"))(np.stack(first_two))  # loads the compiled kernels
    began = time.process_time()
    _fill(job, pieces)
    status = Path("/proc/self/status").read_text()  # getrusage would count the parent's peak
    return time.process_time() - began, int(status.split("VmHWM:")[1].split()[0]) / 1024


def _linked(clips: Sequence[Path], folder: Path) -> Path:
    for clip in clips:
        (folder / clip.parent.name).mkdir(parents=True, exist_ok=True)
        (folder / clip.parent.name / clip.name).symlink_to(clip)
    return folder


if __name__ == "__main__":
    main()
