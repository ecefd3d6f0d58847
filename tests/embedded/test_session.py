"""What a session leaves behind, however it ends. Each driver is a process with a Ray of its own."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

import psutil
import pytest

import twostream
from twostream.cluster.embedded import LOOPBACK_ONLY

from .waiting import wait_for

pytestmark = pytest.mark.cluster  # Every test starts a Ray, which is too slow for `make test`.


class Machine:
    """Drivers that share a temporary folder, by which their processes are known."""

    def __init__(self, work, temporary):
        self.work, self.temporary, self.drivers = work, temporary, []

    def run(self, name, **environment):
        package = str(Path(twostream.__file__).parents[1])
        driver = subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("driver.py"), name],
            env=os.environ | {"TMPDIR": str(self.temporary), "PYTHONPATH": package} | environment,
            cwd=self.work,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self.drivers.append(driver)
        return driver

    def processes(self, name=""):
        """Workers overwrite their environment with their title, but they keep their folder."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.cwd() == str(self.work) and name in " ".join(process.cmdline()):
                    found.append(process)
        return found

    def is_clean(self):
        return not self.processes() and not any(self.temporary.iterdir())


@pytest.fixture
def machine(tmp_path):
    with tempfile.TemporaryDirectory(prefix="", dir="/tmp") as short_enough_for_sockets:
        machine = Machine(tmp_path, Path(short_enough_for_sockets))
        yield machine
        for driver in machine.drivers:
            driver.kill()
            driver.communicate()
        wait_for(lambda: not machine.processes())


def printed(driver):
    stdout, stderr = driver.communicate(timeout=300)
    assert driver.returncode == 0, stderr
    return json.loads(stdout)


def assert_stops_cleanly(machine, driver):
    assert driver.communicate(timeout=60)[1] == "Stopped.\n"
    assert machine.is_clean()


def test_sessions_stay_on_loopback_and_leave_the_caller_as_it_was(machine):
    found = printed(machine.run("twice"))
    addresses = [ip_address(each.removeprefix("::ffff:")) for each in found.pop("listening")]
    assert addresses and all(address.is_loopback for address in addresses)
    assert found == {"second": 42, "changed": [], "left": [False, 0]}
    assert (machine.work / "first").exists()
    assert "Still heard" in (machine.work / "caller.log").read_text()
    assert machine.is_clean()


def test_the_caller_can_start_its_own_ray_afterwards(machine):
    assert printed(machine.run("then_own", HOME=str(machine.work), **LOOPBACK_ONLY)) == 42


@pytest.mark.parametrize(
    ("moment", "stop"),
    [("keeper.py", signal.SIGINT), ("gcs_server", signal.SIGTERM), ("raylet", signal.SIGINT)],
)
def test_a_stop_during_the_start_leaves_nothing(machine, moment, stop):
    driver = machine.run("idle")
    wait_for(lambda: machine.processes(moment))
    os.killpg(driver.pid, stop)
    assert_stops_cleanly(machine, driver)


@pytest.mark.parametrize("work", ["score", "train", "sweep"])
def test_sigterm_during_work_acts_like_ctrl_c(machine, work):
    driver = machine.run(work)
    wait_for((machine.work / "working").exists)
    driver.terminate()
    assert_stops_cleanly(machine, driver)


def test_nothing_outlives_a_killed_driver(machine):
    driver = machine.run("train")
    wait_for((machine.work / "working").exists)
    assert machine.processes("RayTrainWorker")
    driver.kill()
    wait_for(machine.is_clean, seconds=30)


def test_the_folder_of_a_killed_run_is_swept_and_that_of_a_live_one_is_not(machine):
    def start():
        driver = machine.run("idle")
        assert driver.stdout.readline() == "started\n"
        return driver

    victim = start()
    (dead,) = machine.temporary.iterdir()
    victim.send_signal(signal.SIGSTOP)
    while others := [each for each in machine.processes() if each.pid != victim.pid]:
        for process in others:  # the keeper first, as in a power cut
            with suppress(psutil.Error):
                process.kill()
    victim.kill()
    victim.wait()
    assert dead.exists()

    start()
    (live,) = machine.temporary.iterdir()
    assert live != dead
    start()
    assert live in (folders := list(machine.temporary.iterdir())) and len(folders) == 2


def test_a_joined_cluster_gets_plug_ins_and_is_left_running(machine, embedded):
    import ray

    (machine.work / "mine").mkdir()
    (machine.work / "neighbour.py").write_text("TEXT = 'shipped'")
    (machine.work / "mine/work.py").write_text(
        "from neighbour import TEXT\ndef work(file, device): file.write_text(TEXT)"
    )
    address = ray.get_runtime_context().gcs_address
    assert printed(machine.run("plug_in", RAY_ADDRESS=address)) is False
    assert (machine.work / "out").read_text() == "shipped"
    assert ray.get(ray.remote(lambda: "alive").remote()) == "alive"
