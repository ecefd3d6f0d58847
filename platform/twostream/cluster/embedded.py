"""A private Ray for one driver: on loopback, in a temporary folder, and gone with the driver."""

import fcntl
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from twostream.errors import JobError

MARKER = "TWOSTREAM_EMBEDDED"  # in the environment of its workers
# Left alone, Ray reports usage and listens on the LAN address, and so do gloo and NCCL.
LOOPBACK_ONLY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "nowhere:",  # `ray start` would report that reports are off
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "NCCL_SOCKET_IFNAME": "lo",
}
# Nothing reads an embedded Ray's metrics and events, and nothing autoscales it.
_LEAN = {
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_event_stats": "0",
    "RAY_enable_timeline": "0",
    "RAY_io_context_event_loop_lag_collection_interval_ms": "-1",
    "RAY_raylet_report_resources_period_milliseconds": "500",
    "RAY_DASHBOARD_STARTUP_TIMEOUT_S": "0",  # a stub of the dashboard starts in any case
    "RAY_START_HOOK": f"{__name__}.leave_out_servers",
}
_WORKER_SETTINGS = {
    "RAY_worker_niceness": "0",
    # Warm workers would otherwise be ended as soon as a short training or sweep takes the cores.
    "RAY_idle_worker_killing_time_threshold_ms": "60000",
    # The first workers start while the driver plans, and load what Data, Train and Tune all need.
    "RAY_enable_worker_prestart": "1",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_preload_python_modules": "ray.data",
    "OPENBLAS_NUM_THREADS": "1",  # that is before Ray limits NumPy's threads
}
_START = (
    "start --head --block --include-dashboard=false --include-log-monitor=false "
    "--port=0 --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0"
)
_PREFIX, _LOG = "twostream-", "ray-start.log"
_LONGEST_PARENT = 20  # Ray's sockets lie deep in the folder, and their paths have 103 bytes


class EmbeddedRay:
    def __init__(self, folder: Path, keeper: subprocess.Popen[bytes]) -> None:
        self.folder, self._keeper = folder, keeper
        self._log = (folder / _LOG).open(errors="replace")  # it outlives the folder

    def wait_for_address(self) -> str:
        file = self.folder / "ray/ray_current_cluster"
        while not (address := file.is_file() and file.read_text()):
            if self._keeper.poll() is not None:
                reason = self._log.read().strip().rpartition("\n")[2]
                raise JobError(f"Ray did not start on this machine: {reason}")
            time.sleep(0.02)
        # A Ray that the caller has imported would swap a plain 127.0.0.1 for the LAN address.
        return f"[::ffff:127.0.0.1]:{address.rpartition(':')[2]}"

    def stop(self) -> None:
        self._keeper.communicate(b"stop")
        self._log.close()


def leave_out_servers(parameters: Any, head: bool) -> None:
    """`ray start` calls this. It has no public flag against its client server and autoscaler."""
    parameters.ray_client_server_port, parameters.no_monitor = None, True


def token_setting() -> dict[str, str]:
    """Nothing if the user has a token for Ray, which this process may already have loaded."""
    is_set = os.environ.keys() & {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"}
    has_token = is_set or (Path.home() / ".ray/auth_token").is_file()
    return {} if has_token else {"RAY_AUTH_TOKEN": secrets.token_hex()}


@contextmanager
def embedded_ray() -> Iterator[EmbeddedRay]:
    """Ray starts in other processes, so entering takes no time."""
    with _locked_folder() as folder:
        cli = [sys.executable, "-P", "-m", "ray.scripts.scripts", *_START.split()]
        script = Path(__file__).with_name("keeper.py")
        with (folder / _LOG).open("wb") as log:
            keeper = subprocess.Popen(
                [sys.executable, "-P", script, str(os.getpid()), folder, *cli],
                env=_environment(folder),
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        ray = EmbeddedRay(folder, keeper)
        try:
            yield ray
        finally:
            ray.stop()


def _environment(folder: Path) -> dict[str, str]:
    own = {
        MARKER: "1",
        "HOME": str(_private_home(folder)),
        "TMPDIR": str(folder),
        "RAY_TMPDIR": str(folder),
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
    }
    cache = {"XDG_CACHE_HOME": str(Path.home() / ".cache")}  # it may not exist to be linked yet
    return _LEAN | _WORKER_SETTINGS | cache | dict(os.environ) | LOOPBACK_ONLY | own


def _private_home(folder: Path) -> Path:
    """Links to the user's home, and a file without which Ray asks cloud metadata addresses."""
    home = folder / "home"
    home.mkdir()
    for entry in Path.home().glob(".*"):
        (home / entry.name).symlink_to(entry)
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return home


@contextmanager
def _locked_folder() -> Iterator[Path]:
    """A new folder. Those that no living driver has locked were left by killed ones, and go."""
    parent = os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()
    parent = parent if len(os.fsencode(parent)) <= _LONGEST_PARENT else "/tmp"
    Path(parent).mkdir(parents=True, exist_ok=True)
    for old in Path(parent).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if (old / _LOG).exists():  # it is written only once the lock is held
                with _lock(old):
                    shutil.rmtree(old)
    with (
        tempfile.TemporaryDirectory(prefix=_PREFIX, dir=parent, ignore_cleanup_errors=True) as new,
        _lock(Path(new)),
    ):
        yield Path(new)


@contextmanager
def _lock(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
