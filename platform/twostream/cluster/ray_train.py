"""One Ray Train run, and how its workers form a torch process group."""

import os
import socket
import tempfile
import uuid
from collections.abc import Callable
from ipaddress import ip_address
from typing import Any

import psutil
import ray
from ray.train.backend import Backend, BackendConfig
from ray.train.v2.api.config import FailureConfig, RunConfig, ScalingConfig
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from twostream.cluster import process_state, session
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
    settings = {"RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5"}
    if not isinstance(placement.workers, int):  # Ray counts a dead node for some seconds yet
        settings["RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S"] = "10"
    if session.is_embedded():
        settings |= {"RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0", "RAY_TRAIN_METRICS_ENABLED": "0"}
    with process_state.restored():
        os.environ.update(settings | dict(os.environ))
        DataParallelTrainer(
            work,
            backend_config=_TorchGroupConfig(),
            scaling_config=ScalingConfig(
                num_workers=placement.workers,
                use_gpu=placement.use_gpu,
                resources_per_worker={"CPU": placement.cpus}
                | ({"GPU": 1} if placement.use_gpu else {}),
                label_selector=placement.label_selector,
                elastic_resize_monitor_interval_s=30,
            ),
            run_config=RunConfig(  # type: ignore[arg-type]
                name=uuid.uuid4().hex,
                storage_path=scratch,
                worker_runtime_env={"env_vars": {} if placement.use_gpu else KEEP_FREED_MEMORY},
                # An attempt to start a fixed number of workers waits a minute for their nodes.
                failure_config=FailureConfig(
                    max_restarts, controller_failure_limit=4 * NODE_WAIT_MINUTES
                ),
            ),
        ).fit()


class _TorchGroup(Backend):
    """Ray's own torch backend listens on every address, and makes the controller import torch."""

    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: BackendConfig) -> None:
        backend = "nccl" if worker_group.get_resources_per_worker().get("GPU") else "gloo"
        url, size = worker_group.execute_single(0, _rendezvous_url), len(worker_group)
        ray.get(
            [
                worker_group.execute_single_async(rank, _join, backend, url, rank, size)
                for rank in range(size)
            ]
        )


class _TorchGroupConfig(BackendConfig):
    @property
    def backend_cls(self) -> type:
        return _TorchGroup


def _rendezvous_url() -> str:
    """On one machine it is a file, because torch's TCP store listens on every address."""
    own = ip_address(ray.util.get_node_ip_address())
    if own.is_loopback:
        return f"file://{tempfile.gettempdir()}/twostream-{uuid.uuid4().hex}"
    family, host = (socket.AF_INET6, f"[{own}]") if own.version == 6 else (socket.AF_INET, own)
    with socket.create_server((str(own), 0), family=family) as free:
        return f"tcp://{host}:{free.getsockname()[1]}"


def _join(backend: str, url: str, rank: int, size: int) -> None:
    import torch.distributed

    # gloo would go by the host's name, which many systems resolve to a loopback address.
    own = ray.util.get_node_ip_address()
    for interface, addresses in psutil.net_if_addrs().items():
        if any(each.address == own for each in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
    torch.distributed.init_process_group(backend, url, rank=rank, world_size=size)
