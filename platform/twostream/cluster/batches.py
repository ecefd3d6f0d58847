"""Calling a function on many batches, on long-lived workers all over the cluster."""

import pickle
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import ray.data
from ray import cloudpickle

from twostream.cluster import session
from twostream.cluster.placement import Demand
from twostream.cluster.ray_data import MAX_RETRIES, one_task_each, while_executing
from twostream.cluster.shipping import portable

if TYPE_CHECKING:
    import torch

T = TypeVar("T")

_WORKERS_A_GPU = 4  # one worker cannot decode fast enough to keep a GPU busy


def run_batches(
    work: Callable[[T, "torch.device"], None],
    batches: Sequence[T],
    device: Literal["auto", "cpu", "cuda"],
    on_progress: Callable[[int], None] | None = None,
) -> None:
    """Call `work(batch, device)` for each batch, and again for those of a worker that is lost.

    `auto` is the GPUs if there are any, and otherwise every core. `on_progress` is given the number
    of batches that are done so far, whenever that has changed.
    """
    if not batches:
        return
    on_gpu = device == "cuda" or (device == "auto" and session.total("GPU") > 0)
    run = portable(
        partial(_run, work, "cuda" if on_gpu else "cpu"), same_machine=session.is_embedded()
    )
    rows = one_task_each([{"batch": cloudpickle.dumps(batch)} for batch in batches])
    demand = Demand(f"train.device={device}", gpus=1 / _WORKERS_A_GPU if on_gpu else 0)
    if on_gpu:  # Ray ends a GPU task's process along with the task, so these are actors
        size = max(1, min(len(batches), demand.room()))
        dataset = rows.map(
            _GpuWorker,
            fn_constructor_args=(run,),
            compute=ray.data.ActorPoolStrategy(size=size, max_tasks_in_flight_per_actor=1),
            num_cpus=1,
            num_gpus=demand.gpus,
            max_task_retries=MAX_RETRIES,
        )
    else:
        dataset = rows.map(lambda row: run(row), num_cpus=1, max_retries=MAX_RETRIES)

    done = reported = 0

    def count() -> None:
        nonlocal done
        done += 1

    with closing(while_executing(dataset, demand, count)) as waits:
        for _ in waits:
            if on_progress and done > reported:
                on_progress(reported := done)
    if on_progress and done > reported:
        on_progress(done)


def _run(work: Callable[[Any, "torch.device"], None], device: str, row: dict) -> dict:
    import cv2
    import torch

    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    work(pickle.loads(row["batch"]), torch.device(device))
    return {"done": True}


class _GpuWorker:
    def __init__(self, run: Callable[[dict], dict]) -> None:
        self._run = run

    def __call__(self, row: dict) -> dict:
        return self._run(row)
