"""The MLflow UI on the runs that twostream made."""

import json
import os
import socket
import sys
from typing import TYPE_CHECKING, NoReturn

from twostream.errors import InputError
from twostream.redaction import redact
from twostream.tracking.client import connect, existing_mlflow
from twostream.tracking.config import TRAINING_VIEW, TrackingConfig
from twostream.tracking.settings import MLFLOW_ENVIRONMENT, mlflow_settings
from twostream.tracking.summary import headline

if TYPE_CHECKING:
    from mlflow import MlflowClient

_LOOPBACK = "127.0.0.1"
_VIEW = "results"
_RECENT_JOBS = 50


def runs_page(client: "MlflowClient", experiment_id: str) -> str:
    """The runs table, with its results in view."""
    from mlflow.exceptions import MlflowException

    page = f"/#/experiments/{experiment_id}/runs{TRAINING_VIEW}"
    jobs = client.search_runs([experiment_id], "tags.stage = 'run'", max_results=_RECENT_JOBS)
    tested = [headline(job.data.metrics) for job in jobs]
    metrics = [f"test/{stream}/{measure}" for measure, scores in tested for stream in scores]
    metrics = metrics or [f"test/{stream}/top1" for stream in ("fused", "rgb", "flow")]
    metrics += ["val/f1_50" if "f1_50" in key else "val/top1" for key in metrics]
    columns = [f"metrics.`{key}`" for key in dict.fromkeys(metrics)]
    view = {"selectedColumns": [*columns, "tags.`fusion`", "tags.`chosen`"]}
    try:
        client.set_experiment_tag(
            experiment_id, f"mlflow.sharedViewState.{_VIEW}", json.dumps(view)
        )
    except MlflowException:  # Someone who may only read gets MLflow's own columns.
        return page
    return f"{page}&viewStateShareKey={_VIEW}"


def open_ui(config: TrackingConfig, port: int) -> str:
    """The link to a tracking server's UI. For a database, this process becomes the server."""
    if config.resolved_uri.startswith("http"):
        server = redact(config.resolved_uri).replace("***@", "").rstrip("/")
        with mlflow_settings():
            return server + runs_page(*connect(config))
    try:
        socket.create_server((_LOOPBACK, port)).close()
    except (OSError, OverflowError) as error:
        raise InputError(
            f"Port {port} is taken or cannot be used; choose another with --port ({error})."
        ) from None
    with existing_mlflow(config) as client:
        experiment = client.get_experiment_by_name(config.experiment)
        page = runs_page(client, experiment.experiment_id) if experiment else "/#/experiments"
    print(f"Open http://{_LOOPBACK}:{port}{page} (Ctrl-C stops it)", file=sys.stderr, flush=True)
    _serve(config, port)


def _serve(config: TrackingConfig, port: int) -> NoReturn:
    environment = MLFLOW_ENVIRONMENT | dict(os.environ)
    # The URI may hold a password, and `ps` shows arguments.
    environment["MLFLOW_BACKEND_STORE_URI"] = config.absolute_uri
    environment["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    options = ["--host", _LOOPBACK, "--port", str(port), "--workers", "1"]
    os.execve(sys.executable, [sys.executable, "-m", "mlflow", "server", *options], environment)
