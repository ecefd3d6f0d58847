"""Numbered parts of work, spread over the cluster by Ray Data."""

import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import ray
import ray.data

from twostream.stages import cluster

if TYPE_CHECKING:
    import torch

_TASKS_A_GPU = 4  # one task cannot decode fast enough to keep a GPU busy


def numbers(count: int) -> ray.data.Dataset:
    """Rows {"id": 0 to count - 1}, each a block and so a task of its own."""
    cluster.quiet("ray.data")
    # Without max_retries, which has no named parameter yet, a dying task is retried for ever.
    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
    return ray.data.range(count, override_num_blocks=count)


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

    resources = {"num_cpus": 1, "num_gpus": 1 / _TASKS_A_GPU if on_gpu else 0, "max_retries": 10}
    with cluster.plain_errors():
        numbers(len(parts)).map(run, **resources).materialize()  # type: ignore[arg-type]
