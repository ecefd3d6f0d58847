"""The training loop on Ray Train's workers."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import ray

from twostream.cluster import session
from twostream.cluster.placement import Placement, place_workers
from twostream.cluster.shipping import portable
from twostream.cluster.waiting import while_waiting
from twostream.errors import JobError

if TYPE_CHECKING:
    from twostream.training.task import Task

log = logging.getLogger(__name__)

STOP_SECONDS = 10
_DIVERGED = "diverged.txt"


def while_training(tasks: Sequence["Task"]) -> Iterator[None]:
    """Train the tasks in turn on one group of workers, yielding now and then."""
    config = tasks[0].config
    placement = place_workers(config)
    work = partial(_train, tasks, max(1, math.floor(placement.cpus)))
    yield from while_workers_run(work, placement, config.max_restarts)
    for task in tasks:
        if task.micro_batch_file.is_file():
            size = task.micro_batch_file.read_json()
            log.warning("train %s: memory ran out, so it took %d at a time", task.title, size)
        if not task.weights.is_file():
            raise JobError((task.folder / _DIVERGED).read_bytes().decode())


def while_workers_run(
    work: Callable[[], None], placement: Placement, max_restarts: int
) -> Iterator[None]:
    """Call `work` on each worker of a torch process group. Closing this early stops them."""
    reference = ray.put(portable(work, same_machine=session.is_embedded()))
    with session.scratch_for_ray() as scratch:  # our checkpoints are found by the task's hash
        # Ray Train has no call that stops a run, but aborts one whose caller is interrupted.
        run = _fit.options(label_selector=session.this_node()).remote(
            [reference], placement, max_restarts, scratch
        )
        try:
            yield from while_waiting(
                lambda seconds: bool(ray.wait([run], timeout=seconds)[0]), placement.demand
            )
        except BaseException:
            if ray.is_initialized():
                _stop(run)
            raise
        with session.plain_errors():
            ray.get(run)


def _stop(run: ray.ObjectRef) -> None:
    """Force comes last, since only a cluster with a dashboard then frees the workers' cores."""
    ray.cancel(run, recursive=False)
    if not ray.wait([run], timeout=STOP_SECONDS)[0]:
        ray.cancel(run, force=True, recursive=False)


@ray.remote(num_cpus=0, max_retries=0)
def _fit(work: list[Any], placement: Placement, max_restarts: int, scratch: str) -> None:
    """The work is a reference in a list, which Ray hands on without fetching it."""
    from twostream.cluster.ray_train import fit

    with session.plain_errors():
        fit(lambda: ray.get(work[0])(), placement, max_restarts, scratch)


def _train(tasks: Sequence["Task"], threads: int) -> None:
    import ray.train
    import torch
    from ray.train.torch import get_device

    from twostream.training import distributed
    from twostream.training.loop import Diverged, train

    if (device := get_device()).type == "cuda":
        torch.cuda.set_device(device)
    torch.backends.cudnn.benchmark = True
    workers_on_node = ray.train.get_context().get_local_world_size()
    for task in tasks:
        if task.weights.is_file():  # finished before a restart
            continue
        # A temporal network is so small that more threads would only wait for each other.
        torch.set_num_threads(1 if task.timelines else threads)
        try:
            train(task, device, threads, workers_on_node)
        except Diverged as error:  # returning spares Ray Train's retries
            if distributed.rank() == 0:
                (task.folder / _DIVERGED).write_bytes(str(error).encode())
            return
