"""Joining the Ray cluster at RAY_ADDRESS, or starting a private one, for as long as a command runs.

with session():
    start()    # as soon as work is foreseen
    connect()  # before the work
"""

import logging
import os
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import twostream
from twostream.cluster import embedded, process_state, shipping
from twostream.cluster.background import BackgroundCall
from twostream.cluster.shipping import ship as ship
from twostream.errors import InputError, JobError

log = logging.getLogger(__name__)

_DRIVER_SETTINGS = {
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ENABLE_AUTO_CONNECT": "0",  # or a thread that outlives Ctrl-C starts a Ray of its own
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",  # it takes SIGTERM for a crash
    "RAY_DATA_USAGE_DISABLED": "1",  # it would start an actor, and query a Prometheus server
}


@dataclass
class _Session:
    cleanup: ExitStack = field(default_factory=ExitStack)
    own_ray: embedded.EmbeddedRay | None = None


_current: _Session | None = None


@contextmanager
def session() -> Iterator[None]:
    """Leaving the outermost session ends what it started, and leaves the process as it was."""
    global _current
    if _current:
        yield
        return
    ending = _Session()
    with _token_forgotten(ending), process_state.restored(), process_state.sigterm_as_ctrl_c():
        _current = ending
        try:
            yield
        finally:
            with process_state.uninterrupted():
                _current = None
                shipping.forget()
                ending.cleanup.close()


@contextmanager
def _token_forgotten(ending: _Session) -> Iterator[None]:
    """Ray caches the embedded Ray's token, with which the caller's own `ray.init` would fail."""
    try:
        yield
    finally:
        if ending.own_ray and "ray" in sys.modules:
            from ray.cluster_utils import reset_auth_token_state

            reset_auth_token_state()


def start() -> None:
    """Begin to start the embedded Ray, if one is needed, and return at once."""
    current = _open_session()
    os.environ.update(_DRIVER_SETTINGS)
    if current.own_ray or _is_connected():
        return
    if (os.environ.get("RAY_ADDRESS") or "local") == "local":
        log.info("Starting Ray on this machine")
        os.environ.update(embedded.token_setting())
        with process_state.uninterrupted():
            current.own_ray = current.cleanup.enter_context(embedded.embedded_ray())


def connect() -> None:
    """Wait until Ray is ready. One that the caller has initialised is used as it is."""
    start()
    if _is_connected():
        return
    with process_state.uninterrupted():
        import ray  # noqa: F401  (meanwhile the embedded Ray is starting)
    if own_ray := _open_session().own_ray:
        _initialise(own_ray.wait_for_address())
    else:
        _join(os.environ["RAY_ADDRESS"])


def _join(address: str) -> None:
    import ray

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
        _initialise(address, runtime_env=package)
    except ray.exceptions.AuthenticationError:
        raise JobError(
            "The Ray cluster wants its token; set RAY_AUTH_MODE=token and RAY_AUTH_TOKEN_PATH."
        ) from None
    except (OSError, ValueError):
        raise JobError(
            f"No Ray cluster answers at RAY_ADDRESS={address}; start it, or unset RAY_ADDRESS."
        ) from None


def _initialise(address: str, **options: Any) -> None:
    import ray

    # On the main thread Ray would take SIGTERM over, and Ctrl-C would leave it half set up.
    init = BackgroundCall(
        lambda: ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
    )
    try:
        init.outcome.result()
    finally:
        if init.ends_within(5):
            _open_session().cleanup.callback(ray.shutdown)
        process_state.reclaim_sigterm()  # a Ray that was imported early has missed our settings


def _open_session() -> _Session:
    if _current is None:
        raise RuntimeError("Ray can be started only inside `with session():`.")
    return _current


def _is_connected() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def is_embedded() -> bool:
    return bool(_current and _current.own_ray) or embedded.MARKER in os.environ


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


def this_node() -> dict[str, str]:
    """A label selector that keeps a task or an actor beside its caller."""
    import ray

    return {"ray.io/node-id": ray.get_runtime_context().get_node_id()}


def total(resource: str) -> float:
    return sum(node.get(resource, 0) for node in node_resources().values())


def quiet(logger: str) -> None:
    """Ray's libraries set up their loggers on import. Their errors reach us as exceptions."""
    logging.getLogger(logger).setLevel(logging.CRITICAL)


@contextmanager
def scratch_for_ray() -> Iterator[str]:
    """Where Train and Tune keep notes that nothing reads. On S3 they could not bear an outage."""
    parent = _current.own_ray.folder if _current and _current.own_ray else None
    with tempfile.TemporaryDirectory("-ray", dir=parent, ignore_cleanup_errors=True) as folder:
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
    if (type(error).__module__, type(error).__name__) == ("torch", "OutOfMemoryError"):
        return JobError(
            "A GPU ran out of memory; free it of other work, or use a smaller network or size "
            f"({str(error).partition(' If reserved')[0].rstrip('.')})."
        )
    return error if isinstance(error, InputError | JobError | OSError) else None


def last_line(error: BaseException) -> str:
    """Ray puts a worker's whole traceback into the message."""
    return str(error).strip().rpartition("\n")[2]
