"""`FOLDER` makes a store of 300,000 videos, and `FOLDER LOADERS` reports the memory to read it."""

import json
import multiprocessing
import sys
from itertools import islice

import numpy as np
import psutil
import pyarrow as pa

from twostream.datasets.sample import Sample
from twostream.storage import locate
from twostream.store import codec
from twostream.store.index import LayerIndex
from twostream.store.layers import FRAMES, Layer
from twostream.store.shard import Segment, Shard, write_parquet, write_shard
from twostream.store.upkeep import prepare_store
from twostream.video.config import FrameConfig

VIDEOS, VIDEOS_A_SHARD, FRAMES_A_VIDEO = 300_000, 100, 16
SAMPLES_READ, BATCH_SIZE = 16_000, 32  # Most pages of a list would be touched by every loader.
FLOW = Layer.of_flow({"method": "tvl1", "version": 1})


def content(number):
    return f"{number * 3**80 % 2**128:032x}"


def make(root):
    """Every shard is a link to one file, under a commit record of its own."""
    prepare_store(root, FrameConfig(), [FRAMES, FLOW])
    frames = [codec.encode_frame(np.zeros((8, 8, 3), np.uint8))] * FRAMES_A_VIDEO
    fields = [codec.encode_field(np.zeros((8, 8, 2), np.float32))] * (FRAMES_A_VIDEO - 1)
    times = (np.arange(FRAMES_A_VIDEO) / 25).tolist()
    for layer, rows in {FRAMES: (frames, times), FLOW: (fields,)}.items():
        with write_shard(root / layer.name) as writer:
            for _ in range(VIDEOS_A_SHARD):
                writer.add(Segment("v", "", 1, width=8, height=8, fps=25), *rows)
        record = writer.shard.read_record()
        for first in range(0, VIDEOS, VIDEOS_A_SHARD):
            shard = Shard(root / layer.name, str(first))
            contents = pa.array(map(content, range(first, first + VIDEOS_A_SHARD)))
            shard.data.copy_from(writer.shard.data)
            write_parquet(shard.commit, record.set_column(1, "source", contents))
        writer.shard.delete()
        LayerIndex(root / layer.name).update_summary()


def measure(root, loaders):
    import torch

    from twostream.objectives import SINGLE_LABEL
    from twostream.recipes.loading import load_recipe
    from twostream.sampling.clip import ClipSource
    from twostream.sampling.config import Example
    from twostream.training import loop
    from twostream.training.learner import Learner
    from twostream.training.task import Task, TaskDataset

    indexes_read, read_index = multiprocessing.Value("i"), LayerIndex.__init__

    def counting(index, layer_root):
        indexes_read.value += 1
        read_index(index, layer_root)

    steps = iter(range(SAMPLES_READ // BATCH_SIZE))

    def step(*_):
        if list(islice(steps, 1)):
            return torch.zeros(2)
        processes = [psutil.Process(), *psutil.Process().children()]
        pss = sum(each.memory_full_info().pss for each in processes)
        report = {"indexes_read": indexes_read.value, "processes": len(processes), "pss": pss}
        print(json.dumps(report))
        sys.exit()

    LayerIndex.__init__, Learner.step = counting, step
    keys = ("backbone=grid", "size=8", "length=1")
    recipe = load_recipe(
        "quickstart", [f"train.loaders={loaders}", *(f"model.flow.{k}" for k in keys)]
    )
    examples = [
        Example(Sample(f"class/{number}.mp4", content(number), (number % 400,), f"group {number}"))
        for number in range(VIDEOS)
    ]
    dataset = TaskDataset(ClipSource(root, {"forward": FLOW}, 25), SINGLE_LABEL, 400)
    settings = recipe.model, recipe.train, 0, [dataset], examples[30_000:], examples[:30_000]
    loop.train(Task("flow", root / "task", [], *settings), torch.device("cpu"))


if __name__ == "__main__":
    folder, *loaders = sys.argv[1:]
    measure(locate(folder), *loaders) if loaders else make(locate(folder))
