import os
import time

import psutil

from twostream.cluster import session


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "It never happened"
        time.sleep(0.05)
    return found


def stay(folder):
    (folder / str(os.getpid())).touch()
    wait_for(lambda: False, seconds=600)


def assert_given_back(folder):
    """That the worker which stayed in this folder is gone, and every core is free."""
    import ray

    wait_for(lambda: ray.available_resources().get("CPU") == session.total("CPU"), seconds=30)
    (worker,) = folder.iterdir()
    wait_for(lambda: not psutil.pid_exists(int(worker.name)))
