"""How many training workers there are, and what each reserves."""

import math
from typing import NamedTuple

from twostream.errors import InputError
from twostream.stages import cluster
from twostream.training.config import TrainConfig

_MOST_CPUS = 16  # beyond this a worker gains little
_CPU_SHARES = (*range(_MOST_CPUS, 0, -1), 0.5, 0.25)


class Placement(NamedTuple):
    workers: int | tuple[int, int]
    cpus: float
    use_gpu: bool

    @property
    def most_workers(self) -> int:
        return self.workers if isinstance(self.workers, int) else max(self.workers)


def place_workers(config: TrainConfig, runs_at_once: int = 1) -> Placement:
    """By default a worker for each GPU, or else one, and each gets as many cores as will fit."""
    nodes = list(cluster.node_resources().values())
    gpus = int(sum(node.get("GPU", 0) for node in nodes))
    use_gpu = config.device == "cuda" or (config.device == "auto" and gpus > 0)
    workers = config.workers or (max(gpus // runs_at_once, 1) if use_gpu else 1)
    fewest, most = (workers, workers) if isinstance(workers, int) else sorted(workers)

    def room_for(cpus: float) -> int:
        slots = (math.floor(node.get("CPU", 0) / cpus) for node in nodes)
        limits = (node.get("GPU", 0) if use_gpu else math.inf for node in nodes)
        return int(sum(map(min, slots, limits)))

    shares = [config.cpus_per_worker] if config.cpus_per_worker else _CPU_SHARES
    if not cluster.is_embedded() and not config.cpus_per_worker:
        shares = shares[:_MOST_CPUS]  # a cluster grows instead of sharing its cores out
    cpus = next((each for each in shares if room_for(each) >= most * runs_at_once), shares[-1])
    if cluster.is_embedded() and room_for(cpus) < fewest:
        raise InputError(
            f"This machine has {cluster.total('CPU'):g} cores and {gpus} GPUs, too few for "
            f"train.workers={fewest} on train.device={'cuda' if use_gpu else 'cpu'}."
        )
    return Placement(most if fewest == most else (fewest, most), cpus, use_gpu)
