"""The pipeline's own stages, with this process in the place of Ray's workers."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

from benchmarks.gpu_check.setting import CPUS, Setting
from twostream.cluster import session
from twostream.job.job import Job
from twostream.recipes.loading import load_recipe

if TYPE_CHECKING:
    from twostream.training.task import Task


class _LocalJob(Job):
    def expect_work(self) -> None:
        pass

    def connect(self) -> None:
        pass


@contextmanager
def local_job(
    recipe: str, overrides: Sequence[str], setting: Setting, folder: Path
) -> Iterator[Job]:
    """A job on the generated store. Its networks start from random weights."""
    import torch

    from twostream.training.loop import train

    device = torch.device(setting.device)
    torch.backends.cudnn.benchmark = True

    def while_training(tasks: Sequence["Task"]) -> Iterator[None]:
        for task in tasks:
            yield train(task, device, CPUS)

    def run_batches(work: Callable, batches: Sequence, *_: Any) -> None:
        for batch in batches:
            work(batch, device)

    sys.modules |= {
        "twostream.cluster.training": SimpleNamespace(while_training=while_training),
        "twostream.cluster.batches": SimpleNamespace(run_batches=run_batches),
        "twostream.cluster.locks": SimpleNamespace(exclusive=None),
    }
    store = f"data.videos={folder}/store"
    shared = [
        *(store, f"data.splits={folder}/clips.csv", f"output={mkdtemp(dir=folder)}"),
        *("data.short_side=null", "flow.method=tvl1", "flow.step=1", "evaluate.positions=1"),
        *("train.augment.flip=false", "train.validation.positions=1", "train.refit=false"),
    ]
    shared += (f"model.{s}.weights=scratch" for s in load_recipe(recipe, [store]).model.streams)
    if setting.is_rehearsal:  # On a GPU, batches come from forked loaders by default.
        shared.append("train.loaders=1")
    with (
        patch.object(session, "total", lambda _: 1),
        _LocalJob(load_recipe(recipe, [*shared, *overrides]), tracked=False) as job,
    ):
        yield job
