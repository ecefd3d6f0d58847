"""Time `hybrid` on a CPU: against a plain PyTorch loop, and under Ray Train against torchrun.

python -m benchmarks.training data.videos=VIDEOS [key=value ...]
"""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

from benchmarks import plain_loop
from benchmarks.page import machine, publish, table
from benchmarks.timing import command
from twostream.cluster.embedded import LOOPBACK_ONLY
from twostream.cluster.ray_train import KEEP_FREED_MEMORY
from twostream.exchange.rawframes_export import export_rawframes
from twostream.job.job import Job
from twostream.recipes.loading import load_recipe
from twostream.stages.train import train
from twostream.stages.train.tasks import Trained
from twostream.storage import locate
from twostream.store.reader import Store
from twostream.training.task import Task

_SETTINGS = ("train.device=cpu", "train.rgb.epochs=5", "train.flow.epochs=5")
_EXPORTED_SAMPLES = 32
_STREAMS = {"rgb": "RGB", "flow": "Flow"}


def main(scratch: Path) -> None:
    alone = _under_ray(scratch / "one", workers=1)
    plain = _plain_loop(alone, scratch / "tree")
    rows = []
    for task in alone.tasks.values():
        ours, theirs = _typical(task, "samples_per_second"), plain[task.name]
        waiting = _typical(task, "data_wait_share")
        figures = f"{theirs:.1f}", f"{ours:.1f}", f"{ours / theirs:.1f}x", f"{waiting:.0%}"
        rows.append([_STREAMS[task.name], *figures])
    header = ["Samples a second", "A plain loop", "twostream", "Speed", "Of our time, loading"]
    publish("training", table(header, rows), machine("torch", "timm"))

    tasks, rows = list(_under_ray(scratch / "two", workers=2).tasks.values()), []
    for pair in zip(_under_torchrun(tasks, scratch / "bare"), tasks, strict=True):
        bare, ours = (_typical(task, "samples_per_second") for task in pair)
        rows.append([_STREAMS[pair[0].name], f"{bare:.1f}", f"{ours:.1f}", f"{ours / bare:.0%}"])
    header = ["Samples a second, two workers", "`torchrun`", "Ray Train", "Of `torchrun`'s rate"]
    publish("training-ray", table(header, rows))


def _typical(task: Task, metric: str) -> float:
    return median(epoch[metric] for epoch in task.history()[1:])


def _under_ray(output: Path, workers: int) -> Trained:
    overrides = [*sys.argv[1:], *_SETTINGS, f"output={output}", f"train.workers={workers}"]
    command("train", "hybrid", *overrides)
    with Job(load_recipe("hybrid", overrides), tracked=False) as job:
        return train(job)  # It finds everything done.


def _under_torchrun(tasks: Sequence[Task], output: Path) -> list[Task]:
    fresh = [replace(task, folder=locate(output / task.name)) for task in tasks]
    file = locate(output / "tasks.pickle")
    file.write_bytes(pickle.dumps(fresh))
    threads = {"OMP_NUM_THREADS": str(max((os.cpu_count() or 1) // 2, 1))}
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    subprocess.run(
        [*torchrun, "--master-addr=127.0.0.1", "-m", "benchmarks.torchrun_worker", str(file)],
        env=os.environ | LOOPBACK_ONLY | KEEP_FREED_MEMORY | threads,
        check=True,
    )
    return fresh


def _plain_loop(trained: Trained, tree: Path) -> dict[str, float]:
    """By stream: the better rate, of loading in the loop and loading in another process."""
    catalog, store = trained.data.usable, Store(trained.data.dataset.store)
    samples = catalog.train[:: max(len(catalog.train) // _EXPORTED_SAMPLES, 1)]
    few = replace(catalog, train=samples, validation=(), test=())
    layer = trained.data.dataset.flow_layers["forward"]
    export_rawframes(store, layer, few, locate(tree), bound=20)
    rates = {}
    for task in trained.tasks.values():
        stream = task.model.streams[task.name]
        files = plain_loop.JpegFiles(tree, task.name, stream)
        setting = stream.backbone, len(catalog.classes), task.phase.batch_size
        rates[task.name] = max(plain_loop.samples_per_second(files, *setting, n) for n in (0, 1))
    return rates


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
