"""Time what people wait for at the prompt: help, a mistake, a finished run, and predictions.

python -m benchmarks.commands data.videos=VIDEOS [key=value ...]
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import cv2

import twostream
from benchmarks.page import machine, publish, table
from benchmarks.timing import TWOSTREAM, command
from twostream.job.job import Job
from twostream.recipes.loading import load_recipe
from twostream.store.reader import Store
from twostream.video.encode import write_video

# Accuracy does not change the times, so the model is barely trained.
_SETTINGS = ("train.rgb.epochs=1", "train.flow.epochs=1", "model.fusion=mean", "sweep.trials=1")
_REPEATS, _CLIP_SECONDS, _LONG_FRAMES, _FPS = 5, 6, 1500, 25


def main(scratch: Path) -> None:
    overrides = [*sys.argv[1:], *_SETTINGS, f"output={scratch}"]
    folder = command("run", "hybrid", *overrides)["model"]
    dataset = Job(load_recipe("hybrid", overrides), tracked=False).dataset
    store = Store(dataset.store)
    nearest = sorted(
        store.ids, key=lambda v: abs(store.num_frames(v) / store.fps(v) - _CLIP_SECONDS)
    )
    clips = [str(dataset.catalog.root / video) for video in nearest[:_REPEATS]]
    frames = store.frames(nearest[0], range(store.num_frames(nearest[0])))
    large = (cv2.resize(frame, (1280, 720)) for frame in islice(cycle(frames), _LONG_FRAMES))
    write_video(long := scratch / "long.mp4", large, _FPS)

    model = twostream.load_model(folder, device="cpu")
    model.predict(clips[0])
    waits: dict[str, Sequence[Callable[[], object]]] = {
        "`twostream --help`": _commands(0, "--help"),
        "A mistake in a recipe": _commands(2, "run", "hybrid", "train.epocs=1"),
        "`twostream run`, with everything done": _commands(0, "run", "hybrid", *overrides),
        "`model.predict`, a 6-second clip": [partial(model.predict, clip) for clip in clips],
        "`model.predict`, a minute of 720p H.264": [partial(model.predict, long)],
        "`twostream predict`, a 6-second clip, start-up included": _commands(
            0, "predict", folder, clips[0]
        ),
    }
    rows = [[name, f"{median(map(_seconds, calls)):.2f}"] for name, calls in waits.items()]
    publish("commands", table(["", "Seconds"], rows), machine("torch", "av"))


def _commands(status: int, *arguments: str) -> list[Callable[[], None]]:
    def call() -> None:
        ended = subprocess.run([*TWOSTREAM, *arguments], capture_output=True, text=True)
        if ended.returncode != status:
            raise SystemExit(ended.stderr)

    return [call] * _REPEATS


def _seconds(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch_folder:
        main(Path(scratch_folder))
