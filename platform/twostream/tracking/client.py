"""A connection to MLflow that stays on this machine unless told otherwise, and fails quickly."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from twostream.errors import InputError, JobError
from twostream.redaction import redact
from twostream.tracking.config import TrackingConfig
from twostream.tracking.database import Database
from twostream.tracking.settings import mlflow_settings

if TYPE_CHECKING:
    from mlflow import MlflowClient

_DATABASE_PORTS = {"postgresql": 5432, "mysql": 3306, "mssql": 1433}


def open_client(config: TrackingConfig) -> "MlflowClient":
    """Use the client within `mlflow_settings`."""
    uri = config.absolute_uri
    if file := config.sqlite_file:
        Database(file).follow_move()
    elif not uri.startswith((*_DATABASE_PORTS, "http", "databricks", "arn:", "azureml")):
        raise InputError(
            f"tracking.uri must be a server (http://...) or a database (sqlite:///...), "
            f"not {redact(uri)}."
        )
    with mlflow_settings(), _naming_a_dead_server(config):
        _reach_database(uri)
        from mlflow import MlflowClient

        return MlflowClient(uri, uri)


def connect(config: TrackingConfig) -> tuple["MlflowClient", str]:
    """A client and the experiment's id. The experiment and a SQLite file are made if need be."""
    with mlflow_settings():
        if file := config.sqlite_file:
            Database(file).create_if_missing()
        client = open_client(config)
        with _naming_a_dead_server(config):
            return client, _experiment_id(client, config)


def close_client(client: "MlflowClient") -> None:
    """MLflow would keep a database's connections for good, even to a file since replaced."""
    for part in filter(None, (client._tracking_client, vars(client).get("_registry_client_lazy"))):
        if engine := getattr(part.store, "engine", None):
            engine.dispose()


def existing_database(config: TrackingConfig) -> Database | None:
    """None unless the runs are kept in a SQLite file."""
    database = Database(file) if (file := config.sqlite_file) else None
    if database and not database.exists():
        raise InputError(
            f"There is no MLflow database at {file}; go to the folder where the job ran, "
            "or give the tracking URI."
        )
    return database


@contextmanager
def existing_mlflow(config: TrackingConfig) -> Iterator["MlflowClient"]:
    """A client for looking things up, which makes nothing."""
    existing_database(config)
    with mlflow_settings():
        client = open_client(config)
        try:
            yield client
        finally:
            close_client(client)


@contextmanager
def _naming_a_dead_server(config: TrackingConfig) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # MLflow passes on the errors of its HTTP and database libraries.
        detail = redact(str(error)).partition("\n")[0][:200]
        if file := config.sqlite_file:
            raise JobError(f"Could not use MLflow's database {file}: {detail}") from None
        raise JobError(
            f"MLflow does not answer at {redact(config.resolved_uri)}; start it, or correct "
            f"tracking.uri or MLFLOW_TRACKING_URI ({detail})."
        ) from None


def _experiment_id(client: "MlflowClient", config: TrackingConfig) -> str:
    from mlflow.exceptions import MlflowException

    if (experiment := client.get_experiment_by_name(config.experiment)) is None:
        file = config.sqlite_file
        try:
            return client.create_experiment(
                config.experiment, Database(file).artifact_root if file else None
            )
        except MlflowException:  # Another job may have just made it.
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
    parts = urlsplit(redact(uri))  # A password may hold characters that end a host's name.
    if (usual := _DATABASE_PORTS.get(parts.scheme.partition("+")[0])) and parts.hostname:
        socket.create_connection((parts.hostname, parts.port or usual), timeout=10).close()
