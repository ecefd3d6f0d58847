"""Small programs that use a session, for tests to run as processes: driver.py NAME."""

import faulthandler
import json
import logging
import os
import signal
import sys
import time
import warnings
from pathlib import Path

import psutil

from twostream.cluster import session


def state():
    return {
        "environment": dict(os.environ),
        "filters": list(warnings.filters),
        "signals": [signal.getsignal(number) for number in signal.Signals],
        "excepthook": sys.excepthook,
        "faulthandler": faulthandler.is_enabled(),
        "records": logging.getLogRecordFactory(),
        "loggers": [
            (logger.level, list(logger.handlers))
            for logger in map(logging.getLogger, ("", "ray", "ray.data"))
        ],
        "data": repr(sys.modules["ray.data"].DataContext.get_current()),
    }


def listening():
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    pids = {process.pid for process in processes}
    sockets = psutil.net_connections()
    return sorted({s.laddr.ip for s in sockets if s.pid in pids and s.status == "LISTEN"})


def twice():
    """A caller that has imported Ray already, and keeps a log."""
    import ray.data

    from twostream.cluster.batches import run_batches

    logging.basicConfig(filename="caller.log", filemode="w")
    before, found = state(), {}
    with session.session():
        with session.session():
            session.connect()
        run_batches(lambda name, _: Path(name).touch(), ["first"], "cpu")
        found["listening"] = listening()
    with session.session():
        session.connect()
        found["second"] = ray.get(ray.remote(lambda: 6 * 7).remote())
    logging.warning("Still heard")
    found["changed"] = [key for key, value in state().items() if value != before[key]]
    found["left"] = [ray.is_initialized(), len(psutil.Process().children())]
    print(json.dumps(found))


def then_own():
    """A caller that starts a Ray of its own afterwards. Its home is the current folder."""
    import ray

    with session.session():
        session.connect()
    Path("ray_bootstrap_config.yaml").write_text("{}")
    ray.init(include_dashboard=False, logging_level=logging.ERROR)
    print(json.dumps(ray.get(ray.remote(lambda: 6 * 7).remote())))
    ray.shutdown()


def plug_in():
    from twostream.cluster.batches import run_batches
    from twostream.plugins import load_plugin

    with session.session():
        session.ship(["mine.work:work"])
        # Workers on this machine could otherwise find it where the driver did.
        Path("mine").rename("gone")
        Path("neighbour.py").unlink()
        session.connect()
        work = "mine.work:work"
        run_batches(lambda *each: load_plugin(work)(*each), [Path("out").absolute()], "cpu")
        print(json.dumps(session.is_embedded()))


def idle():
    with session.session():
        session.start()
        print("started", flush=True)
        session.connect()
        Path("connected").touch()
        time.sleep(600)


def stay(*_):
    Path("working").touch()
    time.sleep(600)


def score():
    from twostream.cluster.batches import run_batches

    with session.session():
        session.connect()
        run_batches(stay, range(9), "cpu")


def sweep():
    from types import SimpleNamespace

    from twostream.cluster.tuning import run_trials
    from twostream.storage import locate

    proposer = SimpleNamespace(fusions=[None] * 3, waits_for=lambda _: [], propose=lambda *_: {})
    with session.session():
        session.connect()
        run_trials(stay, proposer, locate("sweep"), print, cpus=1, at_once=1)


def train():
    from twostream.cluster.placement import Demand, Placement
    from twostream.cluster.training import while_workers_run

    with session.session():
        session.connect()
        for _ in while_workers_run(
            lambda: stay(), Placement(1, Demand("the test")), max_restarts=3
        ):
            pass


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    try:
        globals()[sys.argv[1]]()
    except KeyboardInterrupt:
        sys.exit("Stopped.")
