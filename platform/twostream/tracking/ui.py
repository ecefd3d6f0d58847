"""The MLflow UI on the runs that twostream made."""

import os
import socket
import sys
from typing import NoReturn

from twostream.errors import InputError
from twostream.redaction import redact
from twostream.tracking.client import connect, existing_mlflow
from twostream.tracking.config import TrackingConfig
from twostream.tracking.settings import MLFLOW_ENVIRONMENT

_LOOPBACK = "127.0.0.1"


def runs_page(experiment_id: str) -> str:
    """Without the query, the UI may open on its tracing view."""
    return f"/#/experiments/{experiment_id}/runs?workflowType=machine_learning"


def open_ui(config: TrackingConfig, port: int) -> str:
    """The link to a tracking server's UI. For a database, this process becomes the server."""
    if config.resolved_uri.startswith("http"):
        server = redact(config.resolved_uri).replace("***@", "").rstrip("/")
        return server + runs_page(connect(config)[1])
    try:
        socket.create_server((_LOOPBACK, port)).close()
    except (OSError, OverflowError) as error:
        raise InputError(
            f"Port {port} is taken or cannot be used; choose another with --port ({error})."
        ) from None
    with existing_mlflow(config) as client:
        experiment = client.get_experiment_by_name(config.experiment)
    page = runs_page(experiment.experiment_id) if experiment else "/#/experiments"
    print(f"Open http://{_LOOPBACK}:{port}{page} (Ctrl-C stops it)", file=sys.stderr, flush=True)
    _serve(config, port)


def _serve(config: TrackingConfig, port: int) -> NoReturn:
    environment = MLFLOW_ENVIRONMENT | dict(os.environ)
    # The URI may hold a password, and `ps` shows arguments.
    environment["MLFLOW_BACKEND_STORE_URI"] = config.absolute_uri
    environment["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    options = ["--host", _LOOPBACK, "--port", str(port), "--workers", "1"]
    os.execve(sys.executable, [sys.executable, "-m", "mlflow", "server", *options], environment)
