"""Numbered parts of work, spread over the cluster by Ray Data."""

import warnings
from collections.abc import Callable, Generator, Sequence
from typing import TYPE_CHECKING, Any

import ray
import ray.data

from twostream.stages import cluster
from twostream.stages.background import while_running
from twostream.stages.placement import Demand

if TYPE_CHECKING:
    import torch

_TASKS_A_GPU = 4  # one task cannot decode fast enough to keep a GPU busy


def numbers(count: int) -> ray.data.Dataset:
    """Rows {"id": 0 to count - 1}, each a block and so a task of its own."""
    cluster.quiet("ray.data")
    # Without max_retries, which has no named parameter yet, a dying task is retried for ever.
    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
    ray.data.DataContext.get_current().raise_original_map_exception = True
    # Not `range`, whose read tasks would be an operator too, and have cores reserved for them.
    return ray.data.from_items([{"id": n} for n in range(count)], override_num_blocks=count)


def while_executing(rows: ray.data.Dataset, demand: Demand) -> Generator[None, None, None]:
    """Yields every second until all rows are done. Closing it early stops the rest."""
    # `materialize` hides its executor, and one that is left running keeps its share of the cluster.
    executor = rows._create_executor()
    try:
        yield from while_running(lambda: list(rows._execute_dag(executor)), demand)
    finally:
        executor.shutdown(force=True)


def run_parts(
    work: Callable[[Any, "torch.device"], None], parts: Sequence[Any], device: str
) -> None:
    """Call `work(part, device)` for each part, on GPUs if `device` and the cluster allow."""
    on_gpu = device == "cuda" or (device == "auto" and cluster.total("GPU") > 0)
    references = [ray.put(part) for part in parts]

    def run(row: dict) -> dict:
        import cv2
        import torch

        cv2.setNumThreads(1)
        torch.set_num_threads(1)
        work(ray.get(references[row["id"]]), torch.device("cuda" if on_gpu else "cpu"))
        return row

    demand = Demand(f"train.device={device}", gpus=1 / _TASKS_A_GPU if on_gpu else 0)
    rows = numbers(len(parts)).map(run, num_cpus=1, num_gpus=demand.gpus, max_retries=10)
    for _ in while_executing(rows, demand):
        pass
