"""Training speed from a slow S3, against the local disk.

    make servers
    PATH=.venv/servers/bin:$PATH PYTHONPATH=cluster:tests python benchmarks/cluster_s3.py

It trains the quickstart's flow stream on one thread. So little arithmetic a sample makes it the
recipe most sensitive to reads. SeaweedFS sits behind a relay that holds each request for 20 ms.
"""

import os
import statistics
import tempfile
from dataclasses import replace
from pathlib import Path

import torch
from stack import services

from cluster.relay import Relay
from made_stores import extract_here
from small_tasks import flow_task
from twostream.datasets.config import SquaresConfig
from twostream.datasets.squares import generate_squares
from twostream.storage import Location, locate
from twostream.storage.cache import shared_cache
from twostream.training.loop import train
from twostream.training.task import Task

PORT, DELAY_SECONDS, REPEATS, EPOCHS = 9400, 0.02, 5, 6


def later_epochs(task: Task, store: Location, folder: Location) -> list[float]:
    """Samples a second in each epoch but the first."""
    (dataset,) = task.datasets
    moved = dataset._replace(clips=replace(dataset.clips, root=store))
    task = replace(task, datasets=[moved], folder=folder)
    train(task, torch.device("cpu"))
    return [epoch["samples_per_second"] for epoch in task.history()[1:]]


def main(scratch: Path) -> None:
    torch.set_num_threads(1)
    generate_squares(SquaresConfig(train_clips=50, test_clips=1), locate(scratch / "videos"))
    store, _ = extract_here(scratch / "videos", scratch / "store")
    task = flow_task(store, scratch, f"train.epochs={EPOCHS}", "train.batch_size=32")
    bucket = locate(f"s3://{services.BUCKET}")
    for entry in store.root.walk():
        (bucket / "store" / entry.path).write_bytes((store.root / entry.path).read_bytes())

    def from_s3(task: Task, name: str, cache_gb: int) -> list[float]:
        os.environ.update(TWOSTREAM_CACHE_DIR=str(scratch / name), TWOSTREAM_CACHE_GB=str(cache_gb))
        shared_cache.cache_clear()
        return later_epochs(task, bucket / "store", bucket / name)

    speeds: dict[str, list[float]] = {"local disk": [], "S3": []}
    for repeat in range(REPEATS):  # in turns, so that both meet the same noise
        speeds["local disk"] += later_epochs(task, store.root, locate(scratch / f"local-{repeat}"))
        speeds["S3"] += from_s3(task, f"s3-{repeat}", cache_gb=1)
    brief = flow_task(store, scratch, "train.epochs=2", "train.batch_size=32")
    speeds["S3, with no cache"] = from_s3(brief, "uncached", cache_gb=0)

    local = statistics.median(speeds["local disk"])
    for name, each in speeds.items():
        median = statistics.median(each)
        spread = f"{min(each):.0f} to {max(each):.0f}"
        print(f"{name:18} {median:6.0f} samples/s ({spread})  {median / local:4.0%}")


if __name__ == "__main__":
    aws = services.aws_environment(PORT)
    relay = Relay((services.LOOPBACK, 0), (services.LOOPBACK, PORT))
    relay.delay_seconds = DELAY_SECONDS
    os.environ.update(aws, AWS_ENDPOINT_URL=relay.url)
    with tempfile.TemporaryDirectory() as folder, services.seaweedfs(Path(folder), aws):
        main(Path(folder))
