"""One Ray Train run, and how its workers find each other."""

import os
import tempfile
import uuid
from collections.abc import Callable
from ipaddress import ip_address
from typing import Any

import psutil
import ray
import torch
from ray.train import FailureConfig, RunConfig, ScalingConfig
from ray.train.torch import TorchConfig, TorchTrainer

from twostream.cluster import process_state
from twostream.cluster.placement import Placement
from twostream.cluster.waiting import NODE_WAIT_MINUTES

# glibc gives large blocks back at once, and a third of a CPU's step then goes on faulting the same
# activations in again. It reads these as the process starts.
KEEP_FREED_MEMORY = {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**40),
}


def fit(work: Callable[[], None], placement: Placement, max_restarts: int, scratch: str) -> None:
    on_loopback = ip_address(ray.util.get_node_ip_address()).is_loopback
    trainer = TorchTrainer(
        work,
        torch_config=_LoopbackTorchConfig() if on_loopback else _ClusterTorchConfig(),
        scaling_config=ScalingConfig(
            num_workers=placement.workers,
            use_gpu=placement.use_gpu,
            resources_per_worker={"CPU": placement.cpus}
            | ({"GPU": 1} if placement.use_gpu else {}),
            elastic_resize_monitor_interval_s=30,
        ),
        run_config=RunConfig(
            name=uuid.uuid4().hex,
            storage_path=scratch,
            worker_runtime_env={"env_vars": {} if placement.use_gpu else KEEP_FREED_MEMORY},
            # An attempt to start a fixed number of workers waits a minute for their nodes.
            failure_config=FailureConfig(
                max_restarts, controller_failure_limit=4 * NODE_WAIT_MINUTES
            ),
        ),
    )
    with process_state.restored():
        os.environ.setdefault("RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", "0.5")
        if not isinstance(placement.workers, int):  # Ray counts a dead node for some seconds yet
            os.environ.setdefault("RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S", "10")
        trainer.fit()


class _ClusterBackend(TorchConfig().backend_cls):  # type: ignore[misc]
    def on_start(self, worker_group: Any, backend_config: TorchConfig) -> None:
        worker_group.execute(_use_rays_interface)
        super().on_start(worker_group, backend_config)


def _use_rays_interface() -> None:
    """gloo would go by the host's name, which many systems resolve to a loopback address."""
    own = ray.util.get_node_ip_address()
    for interface, addresses in psutil.net_if_addrs().items():
        if any(each.address == own for each in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)


class _ClusterTorchConfig(TorchConfig):
    @property
    def backend_cls(self) -> type:
        return _ClusterBackend


class _LoopbackBackend(TorchConfig().backend_cls):  # type: ignore[misc]
    """Workers meet through a file, because torch's TCP store listens on every address."""

    def on_start(self, worker_group: Any, backend_config: TorchConfig) -> None:
        backend = "nccl" if worker_group.get_resources_per_worker().get("GPU") else "gloo"
        meeting = f"file://{tempfile.gettempdir()}/twostream-{uuid.uuid4().hex}"
        size = len(worker_group)
        ray.get(
            [
                worker_group.execute_single_async(rank, _join, backend, meeting, rank, size)
                for rank in range(size)
            ]
        )


def _join(backend: str, meeting: str, rank: int, size: int) -> None:
    torch.distributed.init_process_group(backend, meeting, rank=rank, world_size=size)


class _LoopbackTorchConfig(TorchConfig):
    @property
    def backend_cls(self) -> type:
        return _LoopbackBackend
