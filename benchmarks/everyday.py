"""The commands that follow a run, each as a fresh process in a copy of the run's folder.

    python -m benchmarks.everyday CLIPS_FOLDER VIDEOS LISTS EVENTS_FOLDER RECORDINGS LABELS

The two folders are those in which `run clips` and `run events` finished on that data.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

from benchmarks.page import machine, publish, table
from benchmarks.timing import TWOSTREAM, command


def _row(title: str, *arguments: object) -> list[str]:
    began = time.perf_counter()
    subprocess.run([*TWOSTREAM, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
    return [title, f"{time.perf_counter() - began:.1f}"]


def _after_clips(videos: Path, lists: Path) -> Iterator[list[str]]:
    data = f"data.videos={videos}", f"data.splits={lists}"
    model = command("run", "clips", *data)["model"]
    other = command("run", "clips", *data, "model.flow=null")["model"]
    folder = min(videos.iterdir())
    yield _row("`recipe clips`", "recipe", "clips")
    yield _row("`runs`", "runs")
    yield _row("`run clips`, with everything done", "run", "clips", *data)
    yield _row("`audit clips`", "audit", "clips", *data)
    yield _row("`compare`, with and without flow", "compare", model, other)
    yield _row("`predict`, one clip", "predict", model, min(folder.iterdir()))
    count = len(list(folder.iterdir()))
    yield _row(f"`predict --out`, {count} clips", "predict", model, folder, "--out", "a.csv")


def _after_events(videos: Path, labels: Path) -> Iterator[list[str]]:
    data = f"data.videos={videos}", f"data.splits={labels}"
    model = command("run", "events", *data)["model"]
    yield _row("`check events`", "check", "events", *data)
    yield _row("`run events`, with everything done", "run", "events", *data)
    Path("one").mkdir()
    shutil.copy(min(videos.iterdir(), key=lambda video: video.stat().st_size), "one")
    options = "--format", "actionformer", "--videos", "one", "--out", "features"
    yield _row("`export --format actionformer`, the smallest recording", "export", model, *options)


def main(paths: list[Path]) -> None:
    rows = []
    for (folder, *data), after in ((paths[:3], _after_clips), (paths[3:], _after_events)):
        with tempfile.TemporaryDirectory() as scratch:
            copy = shutil.copytree(folder, Path(scratch, "work"))
            with chdir(copy):
                rows += after(*data)
    publish("everyday", table(["", "Seconds"], rows), machine("torch", "ray"))


if __name__ == "__main__":
    main([Path(argument).resolve() for argument in sys.argv[1:]])
