"""Ray's real autoscaler, whose nodes are processes on this machine.

`ray.cluster_utils.AutoscalingCluster` would set up the same, but it reads a file that Ray's wheel
lacks, and it stops every Ray on the machine.
"""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path
from urllib.request import Request, urlopen

import pytest

from cluster.hosts import CHECKOUT, JOB_SECONDS, PRETEND_GPU, wait_for
from twostream.cluster.embedded import LOOPBACK_ONLY

pytestmark = pytest.mark.cluster

HEAD_TYPE, HEAD_ID = "ray.head.default", "f" * 51 + "00000"  # as the provider names its head
DASHBOARD_PORT = 8275


def group(most, **resources):
    resources["object_store_memory"] = 2**27
    return {"resources": resources, "node_config": {}, "min_workers": 0, "max_workers": most}


CONFIG = {
    "cluster_name": "test",
    "max_workers": 2,
    "idle_timeout_minutes": 0.15,
    "provider": {
        "type": "external",
        "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
        "use_node_id_as_ip": True,
        "disable_node_updaters": True,
        "disable_launch_config_check": True,
    },
    "auth": {},
    "file_mounts": {},
    "cluster_synced_files": [],
    **{f"{kind}setup_commands": [] for kind in ("", "head_", "worker_")},
    **{f"{kind}_start_ray_commands": [] for kind in ("head", "worker")},
    "head_node_type": HEAD_TYPE,
    "available_node_types": {
        HEAD_TYPE: group(0, CPU=0),
        "cpu": group(1, CPU=2),
        "gpu": group(1, CPU=1, GPU=1),
    },
}


@pytest.fixture
def environment(folder):
    """Of a driver on a head that has no cores, in a cluster that has no workers."""
    from stack.services import Service, ray_environment

    (config := folder / "autoscaling.json").write_text(json.dumps(CONFIG))
    shared = ray_environment(folder / "scaling-home", folder / "ray-token") | LOOPBACK_ONLY
    shared |= {"RAY_TMPDIR": str(folder), "PYTHONPATH": f"{PRETEND_GPU}:{CHECKOUT / 'platform'}"}
    head = shared | {
        "RAY_FAKE_CLUSTER": "1",
        "RAY_enable_autoscaler_v2": "1",
        "AUTOSCALER_UPDATE_INTERVAL_S": "1",
        "RAY_NODE_TYPE_NAME": HEAD_TYPE,
        "RAY_CLOUD_INSTANCE_ID": HEAD_ID,
        "RAY_OVERRIDE_NODE_ID_FOR_TESTING": HEAD_ID,
    }
    command = [
        *("ray", "start", "--head", "--block", "--num-cpus=0", f"--autoscaling-config={config}"),
        *(f"--object-store-memory={2**27}", f"--dashboard-port={DASHBOARD_PORT}"),
    ]
    with Service(command, folder / "scaling-head.log", head) as service:
        service.wait_until(lambda: nodes(shared)[0])
        yield os.environ | shared | {"RAY_ADDRESS": "auto"}


def nodes(environment):
    token = Path(environment["RAY_AUTH_TOKEN_PATH"]).read_text()
    url = f"http://127.0.0.1:{DASHBOARD_PORT}/api/v0/nodes"
    with urlopen(Request(url, headers={"Authorization": f"Bearer {token}"}), timeout=60) as answer:
        return json.load(answer)["data"]["result"]["result"]


def workers(environment, state):
    """How many of each kind are in this state."""
    found = (n for n in nodes(environment) if n["state"] == state and not n["is_head_node"])
    return Counter("gpu" if node["resources_total"].get("GPU") else "cpu" for node in found)


def test_jobs_start_with_no_workers_get_both_kinds_and_let_them_go(environment, tmp_path):
    def job(name, *overrides):
        """Returns its result, and the workers that came and went for it."""
        before = workers(environment, "DEAD")
        assert not workers(environment, "ALIVE")
        small = "data.generate.train_clips=4", "data.generate.test_clips=1", "--json"
        ended = subprocess.run(
            [sys.executable, CHECKOUT / f"jobs/{name}.py", "quickstart", *overrides, *small],
            env=environment,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=JOB_SECONDS,
        )
        print(ended.stderr)
        assert ended.returncode == 0
        wait_for(lambda: not workers(environment, "ALIVE"), seconds=90)
        return json.loads(ended.stdout), workers(environment, "DEAD") - before

    result, came = job("extract", "model.flow=null")
    assert result["computed"] == 30 and came["cpu"]

    # Only the GPU group can compute this flow, and only the CPU group has the cores to train.
    places = "flow.device=cuda", "train.device=cpu", "train.cpus_per_worker=2"
    result, came = job("run", *places, "train.epochs=1", "sweep.trials=2")
    assert Path(result["model"], "model.safetensors").is_file() and came["cpu"] and came["gpu"]
