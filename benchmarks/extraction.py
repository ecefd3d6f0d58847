"""Time the whole of `extract`, computing every field, and see how a worker scales.

    python -m benchmarks.extraction VIDEOS [--against CHECKOUT]

VIDEOS holds class folders of real clips. CHECKOUT is that of another release, to time beside this
one. The table of videos like a phone's needs the ffmpeg command on the PATH.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from benchmarks.decoding import ffmpeg_seconds, make_phone_videos
from benchmarks.page import machine, publish, table
from twostream.datasets.sample import VideoFile
from twostream.extraction.plan import Piece, plan
from twostream.extraction.worker import Extraction, fill_shard
from twostream.flow.config import FlowConfig
from twostream.flow.estimator import open_estimator
from twostream.storage import locate
from twostream.store.layers import FRAMES, Layer
from twostream.store.reader import open_store
from twostream.store.summary import summarise
from twostream.store.upkeep import prepare_store
from twostream.video.config import FrameConfig
from twostream.video.decode import read_frames
from twostream.video.encode import write_video

_CORES = os.cpu_count() or 1
_HERE = Path(__file__).resolve().parents[1]
_SPAWN = multiprocessing.get_context("spawn")
# Every checkout's tests have this function, which does all that `extract` does, but without Ray.
_ONE_WORKER = """
import sys, time
from made_stores import extract_here

warm_up, videos, store, method = sys.argv[1:]
extract_here(warm_up, store + "-warm-up", method, short_side=256)
began = time.process_time()
extract_here(videos, store, method, short_side=256)
print(time.process_time() - began)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("videos", type=Path)
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    parser.add_argument("--clips", type=int, default=80 * _CORES)
    parser.add_argument("--samples", type=Path, help="a folder in which to keep the phone videos")
    parser.add_argument("--only", choices=("speed", "phones", "scaling"))
    arguments = parser.parse_args()
    clips = sorted(arguments.videos.resolve().glob("*/*"))
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        if arguments.only in (None, "scaling"):
            publish("extraction-scaling", scaling_table(clips[0], scratch))
        if arguments.only in (None, "speed"):
            chosen = clips[:: max(len(clips) // arguments.clips, 1)]
            speeds = speed_table(chosen, arguments.against, scratch)
            publish("extraction", speeds, machine("ray", "av"))
        if arguments.only in (None, "phones"):
            phones = make_phone_videos(clips, arguments.samples or scratch / "phones")
            publish("extraction-phones", phone_table(phones, clips[0], scratch), machine("av"))


def speed_table(clips: Sequence[Path], against: Path | None, scratch: Path) -> str:
    runs = {"`tvl1-fast`": (_HERE, "tvl1-fast"), "`tvl1`": (_HERE, "tvl1")}
    if against:
        runs["`tvl1`, in the other release"] = against.resolve(), "tvl1"
    warm_up, videos = _linked(clips[:1], scratch / "warm-up"), _linked(clips, scratch / "videos")
    rows = []
    for number, (name, (checkout, method)) in enumerate(runs.items()):
        store = scratch / f"store-{number}"
        worker_seconds = _worker_seconds(checkout, method, warm_up, videos, store)
        seconds = _command_seconds(checkout, method, videos, scratch / f"work-{number}")
        stored = summarise(open_store(store))
        frames = stored["frames"]
        sizes = [f"{layer['bytes'] / layer['rows'] / 1000:.1f}" for layer in stored["layers"]]
        rates = f"{frames / seconds / _CORES:.0f}", f"{1000 * worker_seconds / frames:.2f}"
        rows.append([name, f"{seconds:.1f}", *rates, *sizes])
    header = ["Flow", "Seconds", "Frames a second a core", "A worker's CPU ms a frame"]
    return (
        table([*header, "KB a frame", "KB a field"], rows)
        + f"\n\n{len(clips)} clips, {frames:,} frames. The seconds and the rate are those of the "
        "whole command, with the start of Ray and MLflow."
    )


def phone_table(phones: dict[str, Path], clip: Path, scratch: Path) -> str:
    warm_up, rows = _linked([clip], scratch / "phone-warm-up"), []
    for number, (name, video) in enumerate(phones.items()):
        videos, store = _linked([video], scratch / f"phone-{number}"), scratch / f"phones-{number}"
        ours = _worker_seconds(_HERE, "tvl1-fast", warm_up, videos, store)
        peer, frames = ffmpeg_seconds(video), summarise(open_store(store))["frames"]
        times = (f"{1000 * each / frames:.1f}" for each in (ours, peer))
        rows.append([name, *times, f"{ours / peer:.2f}"])
    header = ["CPU ms a frame", "Extraction with `tvl1-fast`", "ffmpeg, decoding and scaling"]
    return table([*header, "Ratio"], rows)


def _worker_seconds(checkout: Path, method: str, warm_up: Path, videos: Path, store: Path) -> float:
    return float(_python(checkout, store.parent, "-c", _ONE_WORKER, warm_up, videos, store, method))


def _command_seconds(checkout: Path, method: str, videos: Path, work: Path) -> float:
    work.mkdir()
    settings = f"data.videos={videos}", f"flow.method={method}", "flow.device=cpu"
    began = time.perf_counter()
    result = _python(checkout, work, "-m", "twostream", "extract", "tsn", *settings, "--json")
    seconds = time.perf_counter() - began
    assert json.loads(result)["reused"] == 0
    return seconds


def _python(checkout: Path, folder: Path, *arguments: str | Path) -> bytes:
    path = {"PYTHONPATH": os.pathsep.join(str(checkout / name) for name in ("platform", "tests"))}
    return subprocess.check_output([sys.executable, *arguments], cwd=folder, env=os.environ | path)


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


def _measured(videos: Path) -> tuple[float, float]:
    root, store = locate(videos), locate(f"{videos}-store")
    frames, flow = FrameConfig(short_side=128), FlowConfig(device="cpu")
    layers = FRAMES, Layer.of_flow(dict(flow.identity()))
    # The files are one video, so their names stand in for contents that differ.
    files = [VideoFile(each.path, each.path, each.size, each.modified_ns) for each in root.walk()]
    pieces = plan(prepare_store(store, frames, layers), files, layers)
    estimator = open_estimator(flow)
    estimator(np.stack(list(read_frames(videos / "0.mp4", frames, 0, 2))))  # Loads the kernels.
    began = time.process_time()
    fill_shard(Extraction(root, store, frames, 120, time.time_ns()), _Pieces(pieces), estimator)
    status = Path("/proc/self/status").read_text()  # getrusage would count the parent's peak
    return time.process_time() - began, int(status.split("VmHWM:")[1].split()[0]) / 1024


def _linked(clips: Sequence[Path], folder: Path) -> Path:
    for clip in clips:
        (folder / clip.parent.name).mkdir(parents=True, exist_ok=True)
        (folder / clip.parent.name / clip.name).symlink_to(clip.resolve())
    return folder


if __name__ == "__main__":
    main()
