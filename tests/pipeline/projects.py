"""Tiny videos, and a project folder whose frozen streams are fitted in moments."""

from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import yaml

SIDE = 32
COLOURS = {"red": (100, 180), "green": (80, 80), "blue": (180, 100)}  # as Cb and Cr
GREY = (128, 128)

_GRID = {"backbone": "grid", "weights": "scratch", "size": 16}
FLOW = _GRID | {"length": 2, "unit": 1, "subtract_mean": False}
RECIPE = {
    "data": {"videos": "videos", "short_side": None},
    "flow": {"method": "dis"},
    "model": {"rgb": _GRID, "flow": None},
    "train": {"layers": "head", "optimiser": "lbfgs", "precision": "float32", "cpus_per_worker": 1},
    "sweep": {"trials": 1},
    "evaluate": {"positions": 1, "scale": 1},
}
BOTH_STREAMS = {"model.flow": FLOW, "model.fusion": "mean"}


def texture(seed, side=SIDE):
    """Smooth blotches that wrap around. Whole numbers make them the same on every machine."""
    levels = np.random.RandomState(seed).randint(30, 220, (side // 4, side // 4))
    levels = levels.repeat(4, 0).repeat(4, 1)
    return sum(np.roll(levels, (y, x), (0, 1)) for y in range(3) for x in range(3)) // 9


def sliding(seed, right=0, down=0, frames=6, side=SIDE):
    """Brightness [T,H,W] that moves by these pixels a frame."""
    picture = texture(seed, side)
    return np.stack([np.roll(picture, (down * t, right * t), (0, 1)) for t in range(frames)])


def write_clip(path, brightness, colour=GREY, fps=10):
    """As Y4M, whose bytes no library's version changes, and whose size no content does."""
    _, height, width = np.shape(brightness)
    chroma = np.uint8(colour).repeat(height * width).tobytes()
    frames = (b"FRAME\n" + frame.tobytes() + chroma for frame in np.uint8(brightness))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(f"YUV4MPEG2 W{width} H{height} F{fps}:1 C444\n".encode() + b"".join(frames))
    return path


def write_colours(root, counts, seed=0):
    """A class folder of so many clips for each colour."""
    for number, (name, count) in enumerate(counts.items()):
        for n in range(count):
            write_clip(root / name / f"{name}{n}.y4m", sliding([seed, number, n], 1), COLOURS[name])
    return root


def write_recipe(folder):
    (folder / "tiny.yaml").write_text(yaml.safe_dump(RECIPE))


def scored(result, stream="rgb"):
    """The label of each sample that an evaluation scored."""
    table = pq.read_table(f"{result['scores']}/{stream}.parquet").to_pydict()
    return dict(zip(table["video"], table["label"], strict=True))


def steps(kind):
    """The names of this project's results of one kind."""
    return {path.name for path in Path("twostream-work/output", kind).glob("*")}


def passed_samples():
    """How many times a sample has gone through a network in this project."""
    files = Path("twostream-work/output/passes").glob("*/*.parquet")
    return sum(pq.read_metadata(file).num_rows for file in files)


def stored_shards():
    work = Path("twostream-work")
    return {path.relative_to(work) for path in work.glob("**/shards/*")}
