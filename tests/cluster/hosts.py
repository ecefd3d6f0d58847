"""Ray nodes that share nothing but a network, and jobs submitted to them."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from urllib.request import Request, urlopen

import psutil

CHECKOUT = Path(__file__).parents[2]
PRETEND_GPU = Path(__file__).with_name("pretend_gpu")
HUB, HEAD = "10.77.0.1", "10.77.0.2"  # on a bridge inside the tests' own network namespace
JOB_SECONDS = 600


def ip(*words):
    subprocess.run(["ip", *words], check=True)


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"Waited {seconds} seconds in vain"
        time.sleep(0.1)


@dataclass
class Submitted:
    process: subprocess.Popen
    log: Path

    def wait(self):
        """The exit status of `ray job submit`, and all that it printed."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(JOB_SECONDS)
        text = self.log.read_text()
        print(text)
        assert self.process.returncode is not None, "The job hangs"
        return self.process.returncode, text

    def result(self):
        status, text = self.wait()
        assert status == 0
        return json.loads(re.search(r"^\{$.*^\}$", text, re.MULTILINE | re.DOTALL)[0])

    def failure(self):
        status, text = self.wait()
        assert status != 0
        return text


class Hosts:
    """A head with a core, and a worker with a core and a GPU that it only declares."""

    def __init__(self, folder, environment):
        from stack.services import ray_environment

        self.folder, self.disk = folder, folder / "disk"
        self._token = folder / "ray-token"
        self._ray = ray_environment(self.disk, self._token)
        self._environment = environment
        self._nodes, self._numbers, self._jobs = {}, count(2), count(1)
        subprocess.run(["mount", "-t", "tmpfs", "none", "/run"], check=True)  # for `ip netns`

    def start(self):
        self._add("--head", "--port=6379", f"--dashboard-host={HEAD}")
        wait_for(lambda: self._alive() == {HEAD})
        self.add_worker_if_lost()

    def add_worker_if_lost(self):
        """A new host, with a new address and an empty disk."""
        if len(self._nodes) == 1:
            self.worker = self._add(f"--address={HEAD}:6379", "--num-gpus=1")

    def wait_until_whole(self):
        wait_for(lambda: self._alive() == set(self._nodes))

    def lose(self, address):
        """Everything on the host dies at once."""
        if node := self._nodes.pop(address, None):
            node.process.kill()
            node.process.wait()

    def processes(self, command, address=None):
        """Of one host or of all, those whose command line starts like this."""
        found = []
        for node in [self._nodes[address]] if address else list(self._nodes.values()):
            for process in psutil.Process(node.process.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    found += [process] * bool(re.match(command, " ".join(process.cmdline())))
        return found

    def kill(self, command, address):
        victims = self.processes(command, address)
        assert victims, f"No {command} on {address}"
        for process in victims:
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def submit(self, job, *arguments, wrapper=(), as_json=True):
        log = self.folder / f"job-{next(self._jobs)}.log"
        command = [
            *("ray", "job", "submit", "--runtime-env", "cluster/runtime-env.yaml", "--"),
            *wrapper,
            *("python", f"jobs/{job}.py", *map(str, arguments), *["--json"] * as_json),
        ]
        # No keys here: they are the nodes' alone.
        client = self._ray | {
            "RAY_API_SERVER_ADDRESS": f"http://{HEAD}:8265",
            "PYTHONUNBUFFERED": "1",
        }
        with log.open("w") as output:
            process = subprocess.Popen(
                command, cwd=CHECKOUT, env=client, stdout=output, stderr=output
            )
        return Submitted(process, log)

    def stop_jobs(self):
        """So that a failed test leaves the next one a free cluster."""
        for job in self._ask("/api/jobs/"):
            if job["status"] in ("PENDING", "RUNNING") and job["submission_id"]:
                self._ask(f"/api/jobs/{job['submission_id']}/stop", b"")

    def stop(self):
        for address in list(self._nodes):
            self.lose(address)

    def _add(self, *options):
        from stack.services import Service, ray_environment

        number = next(self._numbers)
        name, address, own_disk = (
            f"host{number}",
            f"10.77.0.{number}",
            self.folder / f"host{number}",
        )
        ray_environment(own_disk, self._token)
        ip("netns", "add", name)
        ip("link", "add", "name", name, "type", "veth", "peer", "name", "eth0", "netns", name)
        ip("link", "set", "dev", name, "master", "hub", "up")
        ip("-n", name, "address", "add", f"{address}/24", "dev", "eth0")
        for device in ("lo", "eth0"):
            ip("-n", name, "link", "set", "dev", device, "up")
        command = [
            *("ip", "netns", "exec", name, "unshare", "--pid", "--mount-proc", "--kill-child"),
            *("sh", Path(__file__).with_name("node.sh"), own_disk, self.disk, _installed_source()),
            *("ray", "start", "--block", f"--node-ip-address={address}", "--num-cpus=1"),
            *(f"--object-store-memory={2**28}", *options),
        ]
        environment = self._ray | self._environment
        environment |= {"TMPDIR": str(self.disk), "XDG_CACHE_HOME": str(self.disk / "cache")}
        environment |= {"PYTHONPATH": str(PRETEND_GPU), "RAY_health_check_period_ms": "1000"}
        self._nodes[address] = Service(command, self.folder / f"{name}.log", environment)
        return address

    def _alive(self):
        for node in self._nodes.values():
            assert node.process.poll() is None, node.log.read_text()
        try:
            nodes = self._ask("/api/v0/nodes")["data"]["result"]["result"]
        except OSError:
            time.sleep(0.4)
            return set()
        return {node["node_ip"] for node in nodes if node["state"] == "ALIVE"}

    def _ask(self, path, body=None):
        headers = {"Authorization": f"Bearer {self._token.read_text()}"}
        with urlopen(Request(f"http://{HEAD}:8265{path}", body, headers), timeout=60) as answer:
            return json.load(answer)


def _installed_source():
    """Where an editable install would find the package."""
    code = "import twostream; print(twostream.__path__[0])"
    environment = os.environ | {"PYTHONPATH": ""}
    return subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).strip()
