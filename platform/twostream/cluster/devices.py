"""Which of the cluster's GPUs can do the work.

Ray counts a GPU on Apple Silicon, and one whose driver is too old. So each node that has one is
asked, once, to run a kernel on it. Nodes without GPUs are asked nothing.
"""

import logging
from collections import defaultdict
from dataclasses import dataclass

from twostream.cluster import session
from twostream.errors import InputError
from twostream.flow.config import Device, FlowConfig

log = logging.getLogger(__name__)

_TRIAL_SECONDS = 300  # A new node has yet to compile the flow kernel.
_ONLY_BUSY = ("out of memory", "busy or unavailable")  # CUDA's words when other work holds the GPU

# By what was tried and then by node id, which is never used twice. None means that it worked.
_obstacles: defaultdict[FlowConfig | None, dict[str, str | None]] = defaultdict(dict)


@dataclass(frozen=True)
class Gpus:
    """Those that can run networks, or else compute `flow`. It follows nodes that come and go."""

    flow: FlowConfig | None = None
    required_by: str | None = None  # the setting that says `cuda`, if one does

    def obstacles(self) -> dict[str, str | None]:
        """For each living node with GPUs, by id, why they cannot be used; None if they can."""
        nodes = [node for node, has in session.node_resources().items() if has.get("GPU")]
        known = _obstacles[self.flow]
        news = _try_on([node for node in nodes if node not in known], self.flow)
        known |= news
        found = {node: known[node] for node in nodes if node in known}
        if self.required_by and found and all(found.values()):
            node, obstacle = next(iter(found.items()))
            raise InputError(f"{self.required_by} is cuda, but {_where(node)} {obstacle}.")
        for node, obstacle in news.items():
            if obstacle:
                work = "Flow does" if self.flow else "Networks do"
                log.warning("%s not use the GPU %s, because %s.", work, _where(node), obstacle)
        return found

    def nodes(self) -> list[dict[str, float]]:
        """The resources of each node whose GPUs work."""
        working = {node for node, obstacle in self.obstacles().items() if not obstacle}
        return [has for node, has in session.node_resources().items() if node in working]

    def count(self) -> int:
        return int(sum(node["GPU"] for node in self.nodes()))

    def label_selector(self) -> dict[str, str] | None:
        """It names the nodes to avoid, so that an autoscaler can still add others."""
        failed = [node for node, obstacle in self.obstacles().items() if obstacle]
        return {"ray.io/node-id": f"!in({','.join(failed)})"} if failed else None

    def describe(self) -> str:
        failures = [f"; {_where(node)} {why}" for node, why in self.obstacles().items() if why]
        work = "compute flow" if self.flow else "run networks"
        return f"{self.count()} of {session.total('GPU'):g} can {work}{''.join(failures)}"


def gpus_to_use(
    device: Device, setting: str = "train.device", flow: FlowConfig | None = None
) -> Gpus | None:
    """None if the work belongs on CPUs.

    `cuda` is refused if there are GPUs and none works. If there are none, they may yet come.
    """
    if device == "cpu":
        return None
    gpus = Gpus(flow, setting if device == "cuda" else None)
    return gpus if gpus.count() or device == "cuda" else None


def describe_gpus(flow: FlowConfig | None) -> dict[str, str]:
    """What `doctor` says of them. It refuses a `flow` that needs a GPU where none works."""
    if not session.total("GPU"):
        return {}
    found = {"cuda": Gpus().describe()}
    if flow and flow.uses_gpu:
        found["flow"] = Gpus(flow, "flow.device" if flow.device == "cuda" else None).describe()
    return found


def _where(node: str) -> str:
    import ray

    if session.is_embedded():
        return "on this machine"
    addresses = {each["NodeID"]: each["NodeManagerAddress"] for each in ray.nodes()}
    return f"on the node {addresses[node]}"


def _try_on(nodes: list[str], flow: FlowConfig | None) -> dict[str, str | None]:
    if not nodes:
        return {}
    import ray

    # It reserves no GPU, so that it need not wait for one, and its process ends to free the memory.
    trial = ray.remote(num_cpus=0, max_retries=0, max_calls=1)(_obstacle_here)
    asked = {n: trial.options(label_selector={"ray.io/node-id": n}).remote(flow) for n in nodes}
    ray.wait(list(asked.values()), num_returns=len(asked), timeout=_TRIAL_SECONDS)
    found = {}
    for node, answer in asked.items():
        try:
            found[node] = ray.get(answer, timeout=1)
        except ray.exceptions.GetTimeoutError:
            ray.cancel(answer, force=True)
            found[node] = f"its trial did not end in {_TRIAL_SECONDS} seconds"
        except ray.exceptions.RayError as error:
            if node in session.node_resources():  # A job survives the loss of a node.
                found[node] = f"its trial crashed ({session.last_line(error)})"
    return found


def _obstacle_here(flow: FlowConfig | None) -> str | None:
    if flow and flow.method != "raft":
        from twostream.flow.tvl1.devices import obstacle_to_solving
        from twostream.flow.tvl1.schedules import SCHEDULES

        obstacle = obstacle_to_solving(SCHEDULES[flow.method])
    else:
        from twostream.torch_device import obstacle_to_cuda

        obstacle = obstacle_to_cuda()
    words = (obstacle or "").lower().replace("_", " ")
    return None if any(busy in words for busy in _ONLY_BUSY) else obstacle
