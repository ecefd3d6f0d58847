"""The whole of `run` on more and more tiny videos.

    python -m benchmarks.scale [VIDEOS ...]

A video is four frames of 16 x 16 pixels, in which a square moves one of four ways. So little work
on pixels leaves what grows with the number of videos: listing, indexes, lists and bookkeeping.
"""

import resource
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np

from benchmarks.page import machine, publish, table
from benchmarks.timing import command

_SIDE, _SQUARE, _FRAMES = 16, 6, 4
_MOVES = {"left": (0, -1), "right": (0, 1), "up": (-1, 0), "down": (1, 0)}
_HEADER = f"YUV4MPEG2 W{_SIDE} H{_SIDE} F25:1 Ip A1:1 Cmono\n".encode()
_RECIPE = """
data: {short_side: null}
flow: {method: tvl1-fast}
model:
  rgb: {backbone: grid, weights: scratch, size: 16}
  flow: {backbone: grid, weights: scratch, size: 16, length: 2, unit: 1, subtract_mean: false}
train: {layers: head, precision: float32}
sweep:
  trials: 4
  views: 1
  space: {model.fusion: [late], model.rgb_weight: {low: 0, high: 1}}
evaluate: {positions: 1, scale: 1}
"""


def make_videos(folder: Path, count: int) -> None:
    """Each has a background of its own noise, so no two have the same content."""
    rng, classes = np.random.default_rng(0), list(_MOVES)
    for name in classes:
        (folder / name).mkdir(parents=True)
    for number in range(count):
        name = classes[number % len(classes)]
        frames = rng.integers(16, 48, (1, _SIDE, _SIDE), np.uint8).repeat(_FRAMES, 0)
        corner = rng.integers(_FRAMES - 1, _SIDE - _SQUARE - _FRAMES + 2, 2)
        for at, frame in enumerate(frames):
            top, left = corner + at * np.array(_MOVES[name])
            frame[top : top + _SQUARE, left : left + _SQUARE] = 220
        content = _HEADER + b"".join(b"FRAME\n" + frame.tobytes() for frame in frames)
        (folder / name / f"{number}.y4m").write_bytes(content)


def measure(count: int) -> tuple[float, float]:
    """Wall seconds, and the gigabytes of the largest process so far."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        make_videos(videos := Path(folder, "videos"), count)
        (recipe := Path(folder, "tiny.yaml")).write_text(_RECIPE)
        began = time.perf_counter()
        result = command("run", str(recipe), f"data.videos={videos}")
        seconds = time.perf_counter() - began
        if result["failed"]:
            raise SystemExit(f"Some videos were set aside: {result['failed'][0]}")
        return seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6


def main(counts: list[int]) -> None:
    measured = {count: measure(count) for count in sorted(counts)}
    least = measured[min(counts)][0]
    rows = [
        [f"{count:,}", f"{seconds:.0f}", f"{seconds / least:.1f}x", f"{gigabytes:.1f}"]
        for count, (seconds, gigabytes) in measured.items()
    ]
    header = ["Videos", "Seconds", "Time", "Largest process, GB"]
    publish("scale", table(header, rows), machine("ray", "torch"))


if __name__ == "__main__":
    main([int(argument) for argument in sys.argv[1:]] or [10_000, 100_000])
