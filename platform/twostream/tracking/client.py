"""A connection to MLflow that stays on this machine unless told otherwise, and fails quickly."""

import logging
import os
import socket
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from twostream.errors import InputError, JobError
from twostream.tracking.config import TrackingConfig, redact

if TYPE_CHECKING:
    from mlflow import MlflowClient

MLFLOW_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",  # the URL may hold a password
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",  # the outbox retries, without stalling the job
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
}
_DATABASE_PORTS = {"postgresql": 5432, "mysql": 3306, "mssql": 1433}


def open_client(config: TrackingConfig) -> "MlflowClient":
    uri = config.resolved_uri
    if not uri.startswith((*_DATABASE_PORTS, "sqlite", "http", "databricks", "arn:", "azureml")):
        raise InputError(
            f"tracking.uri must be a server (http://...) or a database (sqlite:///...), "
            f"not {redact(uri)}."
        )
    for name, value in MLFLOW_ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    from mlflow import MlflowClient

    for noisy in ("mlflow", "alembic"):
        logging.getLogger(noisy).setLevel(logging.ERROR)
    return MlflowClient(uri, uri)


def connect(config: TrackingConfig) -> tuple["MlflowClient", str]:
    """A client, and the id of the experiment, which is made if need be."""
    try:
        _reach_database(config.resolved_uri)
        client = open_client(config)
        return client, _experiment_id(client, config)
    except InputError:
        raise
    except Exception as error:  # MLflow passes on its HTTP and database libraries' own
        raise JobError(
            f"MLflow does not answer at {redact(config.resolved_uri)}; start it, or correct "
            f"tracking.uri or MLFLOW_TRACKING_URI ({redact(str(error)).splitlines()[0][:200]})."
        ) from None


def _experiment_id(client: "MlflowClient", config: TrackingConfig) -> str:
    from mlflow.exceptions import MlflowException

    if (experiment := client.get_experiment_by_name(config.experiment)) is None:
        try:
            return client.create_experiment(config.experiment, _artifact_root(config))
        except MlflowException:  # another job may have just made it
            if (experiment := client.get_experiment_by_name(config.experiment)) is None:
                raise
    if experiment.lifecycle_stage == "deleted":
        raise InputError(
            f"The MLflow experiment {config.experiment!r} is deleted; "
            "restore it, or set tracking.experiment to another name."
        )
    return experiment.experiment_id


def _reach_database(uri: str) -> None:
    """MLflow would go on trying a database that is not there for minutes."""
    parts = urlsplit(redact(uri))  # a password may hold characters that end a host's name
    if (usual := _DATABASE_PORTS.get(parts.scheme.partition("+")[0])) and parts.hostname:
        socket.create_connection((parts.hostname, parts.port or usual), timeout=10).close()


def _artifact_root(config: TrackingConfig) -> str | None:
    """Beside a SQLite file, rather than wherever the first command happened to run."""
    database = config.sqlite_file
    return str(database.parent / "mlflow-artifacts") if database else None
