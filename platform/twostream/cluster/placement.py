"""What workers reserve, and whether the cluster has room for them."""

import math
from typing import NamedTuple

from twostream.cluster import session
from twostream.cluster.devices import Gpus, gpus_to_use
from twostream.errors import InputError
from twostream.training.config import TrainConfig

_MOST_CPUS = 16  # beyond this a worker gains little
_CPU_SHARES = (*range(_MOST_CPUS, 0, -1), 0.5, 0.25)


class Demand(NamedTuple):
    """The fewest workers with which some work can go on."""

    asked_by: str  # the settings to change, if it cannot be met
    workers: int = 1
    cpus: float = 1
    gpus: float = 0
    among: Gpus | None = None  # unset, any GPU that Ray counts will do

    def room(self) -> int:
        """How many such workers the nodes could hold."""

        def room_on(node: dict[str, float]) -> int:
            by_gpu = node.get("GPU", 0) / self.gpus if self.gpus else math.inf
            return math.floor(min(node.get("CPU", 0) / self.cpus, by_gpu))

        nodes = self.among.nodes() if self.among else session.node_resources().values()
        return sum(map(room_on, nodes))

    def is_met(self) -> bool:
        return self.room() >= self.workers

    def shortfall(self) -> str:
        gpus = self.among.count() if self.among else session.total("GPU")
        return (
            f"{'This machine' if session.is_embedded() else 'The cluster'} has "
            f"{session.total('CPU'):g} cores and {gpus:g} GPUs, too few for {self.asked_by}"
        )

    def refuse_if_hopeless(self) -> None:
        if not (self.is_met() or session.may_grow()):
            fix = "ask for less" if session.is_embedded() else "add nodes, or ask for less"
            raise InputError(f"{self.shortfall()}; {fix}.")


class Placement(NamedTuple):
    workers: int | tuple[int, int]
    demand: Demand
    label_selector: dict[str, str] | None = None

    @property
    def cpus(self) -> float:
        return self.demand.cpus

    @property
    def use_gpu(self) -> bool:
        return self.demand.gpus > 0

    @property
    def most_workers(self) -> int:
        return self.workers if isinstance(self.workers, int) else max(self.workers)


def place_workers(config: TrainConfig, runs_at_once: int = 1) -> Placement:
    """By default a worker for each GPU, or else one, and each gets as many cores as will fit."""
    gpus = gpus_to_use(config.device)
    workers = config.workers or (max(gpus.count() // runs_at_once, 1) if gpus else 1)
    fewest, most = (workers, workers) if isinstance(workers, int) else sorted(workers)

    asked_by = f"train.workers={fewest} on train.device={'cuda' if gpus else 'cpu'}"
    if config.cpus_per_worker:
        shares = [config.cpus_per_worker]
        asked_by += f" with train.cpus_per_worker={config.cpus_per_worker:g}"
    else:  # a cluster grows instead of sharing its cores out
        shares = [share for share in _CPU_SHARES if share >= 1 or session.is_embedded()]
    demands = [
        Demand(asked_by, most * runs_at_once, cpus, 1 if gpus else 0, gpus) for cpus in shares
    ]
    largest = next((demand for demand in demands if demand.is_met()), demands[-1])
    return Placement(
        most if fewest == most else (fewest, most),
        largest._replace(workers=fewest),
        gpus.label_selector() if gpus else None,
    )


def extraction_demand(flow_device: str | None, gpus: Gpus | None = None) -> Demand:
    if flow_device == "cuda":
        return Demand("flow.device=cuda", gpus=1, among=gpus)
    return Demand("an extraction worker")
