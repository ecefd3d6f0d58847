"""Training and the pass over videos from a slow S3 with the cache off, against the local disk.

    make servers
    PATH=.venv/servers/bin:$PATH PYTHONPATH=cluster:tests python -m benchmarks.cluster_s3 [SCALE]

Both run the quickstart's small flow network on one thread, since so little arithmetic a sample
makes them most sensitive to reads. SeaweedFS sits behind a relay that holds each request for 20 ms.
The pass runs its batches in this process, so that Ray's workers leave the servers a core. SCALE
multiplies the number of videos.
"""

import os
import statistics
import sys
import tempfile
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from dataclasses import replace
from multiprocessing import Process
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest.mock import patch

import cv2
import numpy as np
import pyarrow as pa
import torch
from stack import services

from benchmarks.page import machine, publish, table
from cluster.relay import Relay
from made_stores import flow_layer
from twostream.datasets.sample import Sample
from twostream.models.stream import Encoder
from twostream.models.tensor_files import write_weights
from twostream.objectives import SINGLE_LABEL
from twostream.recipes.loading import load_recipe
from twostream.sampling.clip import ClipSource
from twostream.sampling.config import Example, ViewsConfig
from twostream.stages.train.features import _Encode
from twostream.stages.video_pass import pass_over_videos
from twostream.storage import Location, locate, s3_client, s3_ranges
from twostream.store import codec
from twostream.store.layers import FRAMES
from twostream.store.shard import Segment, Shard, write_parquet, write_shard
from twostream.store.upkeep import prepare_store
from twostream.training.loop import train
from twostream.training.task import Task, TaskDataset
from twostream.video.config import FrameConfig

PORT, RELAY_PORT, DELAY_SECONDS, RUNS = 9400, 9410, 0.02, 2
CPU = torch.device("cpu")


class Case(NamedTuple):
    size: tuple[int, int]  # of the frames
    frames: int
    input_size: int
    shards: int
    videos_a_shard: int
    repeats: int = 1  # of each video in an epoch. The pass, which sees each once, is then left out.


CASES = {
    "340 x 256, shown at 224": Case((256, 340), 50, 224, 20, 25),
    "64 x 64, shown at 32": Case((64, 64), 16, 32, 12, 750),
    "those, as few as the quickstart has": Case((64, 64), 16, 32, 12, 50, repeats=12),
}


def make_store(root: Location, case: Case) -> list[Sample]:
    """Every video has the same smooth random fields, and every shard the same bytes."""
    prepare_store(root, FrameConfig(), [FRAMES, flow_layer()])
    (height, width), rng = case.size, np.random.default_rng(0)
    coarse = rng.normal(0, 1, (case.frames - 1, height // 32, width // 32, 2)).astype(np.float32)
    fields = [codec.encode_field(cv2.resize(each, (width, height))) for each in coarse]
    times = (np.arange(case.frames) / 25).tolist()
    contents = [[uuid.uuid4().hex for _ in range(case.videos_a_shard)] for _ in range(case.shards)]
    # Of the frames, a flow stream reads only the times.
    for layer, rows in {FRAMES: ([b"-"] * case.frames, times), flow_layer(): (fields,)}.items():
        with write_shard(root / layer.name) as writer:
            for _ in range(case.videos_a_shard):
                writer.add(Segment("v", "", 1, width=width, height=height, fps=25), *rows)
        record = writer.shard.read_record()
        for own in contents:
            shard = Shard(root / layer.name, own[0])
            shard.data.copy_from(writer.shard.data)
            write_parquet(shard.commit, record.set_column(1, "source", pa.array(own)))
        writer.shard.delete()
    return [Sample(each, each, (int(each, 16) % 6,), each) for own in contents for each in own]


def new_task(case: Case, samples: list[Sample], root: Location) -> Task:
    """Its results go beside the store, as they would on a cluster."""
    recipe = load_recipe("quickstart", [f"model.flow.size={case.input_size}", "train.epochs=1"])
    dataset = TaskDataset(ClipSource(root, {"forward": flow_layer()}, 25), SINGLE_LABEL, 6)
    examples, folder = list(map(Example, samples)) * case.repeats, root.parent / uuid.uuid4().hex
    return Task("flow", folder, [], recipe.model, recipe.train, 0, [dataset], examples, [])


def first_epoch(task: Task) -> float:
    """Samples a second, with the opening of the store."""
    train(task, CPU)
    return task.history()[0]["samples_per_second"]


def whole_pass(task: Task) -> float:
    """Samples a second, from the first look at the store until the features are read back."""
    config, samples = task.model.streams["flow"], [each.sample for each in task.train]
    weights = locate("encoder.safetensors")
    write_weights(weights, Encoder("flow", config).state_dict())
    views = ViewsConfig(positions=3)
    work = _Encode("flow", config, [("flow.", weights)], "float32", views, False, None, 0, None)
    job: Any = SimpleNamespace(
        step=lambda *_: task, connect=lambda: None, recipe=SimpleNamespace(train=task.config)
    )

    def run_here(work: Callable, batches: list, *_: object) -> None:
        for batch in batches:
            work(batch, CPU)

    with (
        patch("twostream.cluster.batches.run_batches", run_here),
        patch("twostream.cluster.session.total", lambda _: 1),
    ):
        began = time.perf_counter()
        pass_over_videos(job, "pass", work, {}, task.datasets[0].clips, samples, work.pixels)
        return len(samples) / (time.perf_counter() - began)


@contextmanager
def counting_requests() -> Iterator[list[int]]:
    """The bytes that each request read."""
    sizes = []

    def counting(request: Callable) -> Callable:
        def counted(*arguments: object) -> object:
            result = request(*arguments)
            sizes.append(len(result) if isinstance(result, bytes) else 0)
            return result

        return counted

    with (
        patch.object(s3_client, "request", counting(s3_client.request)),
        patch.object(s3_ranges, "read_range", counting(s3_ranges.read_range)),
    ):
        yield sizes


def rows_of(name: str, case: Case) -> Iterator[list[str]]:
    key = uuid.uuid4().hex
    local, remote = locate(f"{key}/store"), locate(f"s3://{services.BUCKET}/{key}/store")
    samples = make_store(local, case)
    for entry in local.walk():
        (remote / entry.path).copy_from(local / entry.path)
    readers = {"The first epoch": first_epoch, "The pass": whole_pass}
    for title, rate in list(readers.items())[: 2 if case.repeats == 1 else 1]:
        rate(replace(new_task(case, samples, local), train=list(map(Example, samples[:64]))))
        rates = defaultdict(list)
        with counting_requests() as sizes:
            for root in [local, remote] * RUNS:  # in turns, so that both meet the same noise
                rates[root].append(rate(new_task(case, samples, root)))
        disk, s3 = map(statistics.median, rates.values())
        read = RUNS * len(samples) * case.repeats
        figures = f"{disk:.0f}", f"{s3:.0f}", f"{s3 / disk:.0%}"
        costs = f"{len(sizes) / read:.2f}", f"{sum(sizes) / read / 1000:.0f}"
        yield [f"{len(samples):,} of {name}", title, *figures, *costs]


def main(scale: float) -> None:
    torch.set_num_threads(1)
    rows = [
        row
        for name, case in CASES.items()
        for row in rows_of(name, case._replace(shards=max(1, round(scale * case.shards))))
    ]
    header = ["Videos", "", "Local, samples/s", "S3, samples/s", "Share"]
    header += ["Requests a sample", "KB a sample"]
    publish("s3", table(header, rows), machine("torch", "boto3"))


def relay() -> None:
    """It has a process of its own, so that it does not take the GIL from what is measured."""
    Relay((services.LOOPBACK, RELAY_PORT), (services.LOOPBACK, PORT)).delay_seconds = DELAY_SECONDS
    threading.Event().wait()


if __name__ == "__main__":
    Process(target=relay, daemon=True).start()
    aws, url = services.aws_environment(PORT), f"http://{services.LOOPBACK}:{RELAY_PORT}"
    os.environ.update(aws, AWS_ENDPOINT_URL=url, TWOSTREAM_CACHE_GB="0")
    with (
        tempfile.TemporaryDirectory() as folder,
        services.seaweedfs(Path(folder), aws),
        chdir(folder),
    ):
        main(float(sys.argv[1]) if sys.argv[1:] else 1)
