"""Calling a function on many batches, on long-lived CPU and GPU workers all over the cluster.

A Ray Data operator has one resource shape, so CPU and GPU workers are two operators. Where both
take part, their rows are tickets, each good for one batch from a dealer that they share.
"""

import pickle
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

import ray.data
from ray import cloudpickle

from twostream.cluster import session
from twostream.cluster.dealer import Dealer
from twostream.cluster.devices import Gpus
from twostream.cluster.placement import Demand
from twostream.cluster.ray_data import MAX_RETRIES, one_task_each, while_executing
from twostream.cluster.shipping import portable
from twostream.flow.config import Device

if TYPE_CHECKING:
    import torch

T = TypeVar("T")
R = TypeVar("R")

_WORKERS_A_GPU = 4  # one worker cannot decode fast enough to keep a GPU busy
_BATCHES_A_ROUND = 4096  # Ray Data lays all of its rows out before it starts


def run_batches(
    work: Callable[[T, "torch.device"], None],
    batches: Sequence[T],
    device: Device,
    on_progress: Callable[[int], None] | None = None,
) -> None:
    """`map_batches` for work in torch, on one thread. `on_progress` is told how many are done."""
    with closing(map_batches(partial(_on_one_thread, work), batches, device)) as results:
        for done, _ in enumerate(results, 1):
            if on_progress:
                on_progress(done)


def map_batches(
    work: Callable[[T, str], R], batches: Iterable[T], device: Device, setting: str = "train.device"
) -> Generator[R, None, None]:
    """Yield `work(batch, "cpu" or "cuda")` once for each batch, as they finish.

    `auto` is every core and every GPU that works. A batch may be worked on twice: when its worker
    is lost, or when a GPU has nothing else left to do.
    """
    run = portable(partial(_run, work), same_machine=session.is_embedded())
    gpus = None if device == "cpu" else Gpus(required_by=setting if device == "cuda" else None)
    numbered = enumerate(map(cloudpickle.dumps, batches))
    left: dict[int, bytes] = {}
    while left := left | dict(islice(numbered, _BATCHES_A_ROUND - len(left))):
        yield from _round(run, left, gpus, f"{setting}={device}")


def _round(run: Callable, left: dict[int, bytes], gpus: Gpus | None, asked_by: str) -> Iterator:
    """It takes finished batches out of `left`, and ends early if the GPUs change."""
    on_cpu, on_gpu = Demand(asked_by), Demand(asked_by, gpus=1 / _WORKERS_A_GPU, among=gpus)
    gpu_workers = on_gpu.room() if gpus else 0
    rows: list[dict[str, Any]] = [{"number": n, "batch": batch} for n, batch in left.items()]
    demand = on_cpu
    dealer: Any = None
    with ExitStack() as stack:
        if gpus and gpus.required_by:
            dataset, demand = _gpu_pool(rows, run, None, on_gpu), on_gpu
        elif gpu_workers:
            # Beside the driver, so that losing a worker's node cannot take the dealer with it.
            dealer = ray.remote(num_cpus=0, label_selector=session.this_node())(Dealer).remote(rows)
            stack.callback(ray.kill, dealer)
            tickets = [{"ticket": number} for number in range(len(rows))]
            dataset = _gpu_pool(tickets, run, dealer, on_gpu).union(_cpu_pool(tickets, run, dealer))
        else:
            dataset = _cpu_pool(rows, run, None)

        finished: deque[dict[str, Any]] = deque()

        def receive(row: dict[str, Any]) -> None:
            finished.append(row)
            if dealer:
                dealer.finish.remote(row["number"])

        def results() -> Iterator:
            while finished:
                if left.pop((row := finished.popleft())["number"], None):
                    yield pickle.loads(row["result"])

        for _ in stack.enter_context(closing(while_executing(dataset, demand, receive))):
            yield from results()
            # Tickets for a GPU that is gone, or that another job holds, would wait for ever.
            if (dealer and not left) or (gpus and on_gpu.room() != gpu_workers):
                break
    yield from results()


def _cpu_pool(rows: list[dict], run: Callable, dealer: Any) -> ray.data.Dataset:
    """Ray keeps a CPU task's process for the next, and tasks follow the cluster by themselves."""
    worker = _Worker(run, "cpu", dealer)
    return one_task_each(rows).flat_map(lambda r: worker(r), num_cpus=1, max_retries=MAX_RETRIES)


def _gpu_pool(rows: list[dict], run: Callable, dealer: Any, demand: Demand) -> ray.data.Dataset:
    """Ray ends a GPU task's process along with the task, so these are actors."""
    size = max(1, min(len(rows), demand.room()))
    return one_task_each(rows).flat_map(
        _Worker,
        fn_constructor_args=(run, "cuda", dealer),
        compute=ray.data.ActorPoolStrategy(size=size, max_tasks_in_flight_per_actor=1),
        num_cpus=1,
        num_gpus=demand.gpus,
        label_selector=demand.among.label_selector() if demand.among else None,
        max_task_retries=MAX_RETRIES,
    )


class _Worker:
    def __init__(self, run: Callable[[bytes, str], bytes], device: str, dealer: Any) -> None:
        self._run, self._device, self._dealer = run, device, dealer

    def __call__(self, row: dict) -> list[dict]:
        if self._dealer:
            row = ray.get(self._dealer.deal.remote(self._device, row["ticket"]))
        if not row:
            return []
        return [{"number": row["number"], "result": self._run(row["batch"], self._device)}]


def _run(work: Callable[[Any, str], object], batch: bytes, device: str) -> bytes:
    return pickle.dumps(work(pickle.loads(batch), device))


def _on_one_thread(work: Callable[[T, "torch.device"], None], batch: T, device: str) -> None:
    import cv2
    import torch

    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    work(batch, torch.device(device))
