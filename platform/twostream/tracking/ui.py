"""The MLflow UI on the runs that twostream made."""

import os
import sys
from typing import NoReturn

from twostream.tracking.client import MLFLOW_ENVIRONMENT
from twostream.tracking.config import TrackingConfig


def runs_page(experiment_id: str) -> str:
    """Without the query, the UI may open on its tracing view."""
    return f"/#/experiments/{experiment_id}/runs?workflowType=machine_learning"


def serve(config: TrackingConfig, port: int) -> NoReturn:
    """Become the server, on loopback only."""
    environment = MLFLOW_ENVIRONMENT | dict(os.environ)
    environment["MLFLOW_BACKEND_STORE_URI"] = (
        config.resolved_uri
    )  # not an argument: `ps` shows those
    environment["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    command = [
        "-m",
        "mlflow",
        "server",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--workers",
        "1",
    ]
    os.execve(sys.executable, [sys.executable, *command], environment)
