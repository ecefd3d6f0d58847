"""Joining the Ray cluster at RAY_ADDRESS, or starting a private one inside this command."""

import atexit
import logging
import os
import secrets
import shutil
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import twostream
from twostream.errors import InputError, JobError

log = logging.getLogger(__name__)

_EMBEDDED = "TWOSTREAM_EMBEDDED"
_QUIET = {
    "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ENABLE_AUTO_CONNECT": "0",  # or a thread that outlives Ctrl-C starts a Ray of its own
}
# Left alone, Ray reports usage and listens on the LAN address, and so do gloo and NCCL.
LOOPBACK_ONLY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "NCCL_SOCKET_IFNAME": "lo",
}


def connect() -> None:
    """Call this before importing Ray, which reads some of its settings on import."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        return
    address = os.environ.get("RAY_ADDRESS") or "local"
    os.environ.update(_QUIET | (LOOPBACK_ONLY | {_EMBEDDED: "1"} if address == "local" else {}))
    import ray

    options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    if address == "local":
        log.info("Starting Ray on this machine")
        with _private_home():
            ray.init("local", include_dashboard=False, **options)
        return
    if "://" in address:
        raise InputError(
            "RAY_ADDRESS is a URL, which is for `ray job submit`; submit the job, or unset "
            "RAY_ADDRESS, or on one of the cluster's nodes set it to auto."
        )
    package = None if is_submitted() else {"py_modules": [str(Path(twostream.__file__).parent)]}
    try:
        if address != "auto":  # Ray itself would go on trying for minutes
            head = urlsplit(f"//{address}")
            socket.create_connection((head.hostname, head.port), timeout=10).close()
        ray.init(address, runtime_env=package, **options)
    except ray.exceptions.AuthenticationError:
        raise JobError(
            "The Ray cluster wants its token; set RAY_AUTH_MODE=token and RAY_AUTH_TOKEN_PATH."
        ) from None
    except (OSError, ValueError):
        raise JobError(
            f"No Ray cluster answers at RAY_ADDRESS={address}; start it, or unset RAY_ADDRESS."
        ) from None


def is_embedded() -> bool:
    return _EMBEDDED in os.environ


def is_submitted() -> bool:
    """Whether `ray job submit` started this process, and so has shipped the package."""
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


def may_grow() -> bool:
    """Nodes belong to a group only if KubeRay or Ray's launcher made them."""
    import ray

    return any(node["Labels"].get("ray.io/node-group") for node in ray.nodes())


def node_resources() -> dict[str, dict[str, float]]:
    """Of the nodes that are alive now, by their id."""
    import ray

    return {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}


def total(resource: str) -> float:
    return sum(node.get(resource, 0) for node in node_resources().values())


def quiet(logger: str) -> None:
    """Ray's libraries set up their loggers on import. Their errors reach us as exceptions."""
    logging.getLogger(logger).setLevel(logging.CRITICAL)


@contextmanager
def scratch_for_ray() -> Iterator[str]:
    """Where Train and Tune keep notes that nothing reads. On S3 they could not bear an outage."""
    with tempfile.TemporaryDirectory(prefix="twostream-ray-", ignore_cleanup_errors=True) as folder:
        yield folder


@contextmanager
def plain_errors() -> Iterator[None]:
    """Let an error with a known cause out of Ray's wrappers, as the sentence that it was."""
    try:
        yield
    except Exception as error:
        raise known_cause(error) or error from None


def known_cause(error: BaseException | None) -> Exception | None:
    if error is None:
        return None
    failures = getattr(error, "worker_failures", {}).values()
    for inner in (getattr(error, "cause", None), error.__cause__, *failures):
        if found := known_cause(inner):
            return found
    return error if isinstance(error, InputError | JobError | OSError) else None


def last_line(error: Exception) -> str:
    """Ray puts a worker's whole traceback into the message."""
    return str(error).strip().rpartition("\n")[2]


@contextmanager
def _private_home() -> Iterator[None]:
    """The user's home, as seen through links, with a file that stops Ray asking cloud metadata
    addresses where it runs. Ray's token goes there too."""
    home, private = Path.home(), Path(tempfile.mkdtemp(prefix="twostream-home-"))
    atexit.register(shutil.rmtree, private, ignore_errors=True)
    (private / "ray_bootstrap_config.yaml").write_text("{}")
    token = private / ".ray/auth_token"  # Ray would announce one that it made itself
    token.parent.mkdir(0o700)
    token.touch(0o600)
    token.write_text(secrets.token_hex())
    for entry in home.glob(".*"):
        if entry.name != ".ray":
            (private / entry.name).symlink_to(entry)
    os.environ["HOME"] = str(private)
    try:
        yield
    finally:
        os.environ["HOME"] = str(home)
