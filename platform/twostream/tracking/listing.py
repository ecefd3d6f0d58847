"""The jobs that MLflow knows of. A SQLite file is read directly, which is many times quicker."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from twostream.errors import JobError
from twostream.redaction import redact
from twostream.tracking.client import existing_database, existing_mlflow
from twostream.tracking.config import TrackingConfig
from twostream.tracking.database import RunRecord, VersionRecord
from twostream.tracking.registry import model_uri
from twostream.tracking.summary import headline

LISTED_STAGES = ("run", "study", "model")
_STATUSES = {"FINISHED": "finished", "FAILED": "failed", "KILLED": "stopped"}


def list_runs(config: TrackingConfig) -> list[dict[str, Any]]:
    """The jobs of every experiment, newest first."""
    if database := existing_database(config):
        runs, versions = database.runs(LISTED_STAGES), database.model_versions()
    else:
        runs, versions = _from_server(config)
    runs.sort(key=lambda run: run.began_ms)
    # A model that `train` saves is on a child run, as version 0.1 had every model.
    children = {run.id: run for run in runs if run.tags["stage"] == "model"}
    models = {
        child.tags.get("mlflow.parentRunId"): f"runs:/{child.id}/model"
        for child in children.values()
        if child.status == "FINISHED"
    }
    for version in sorted(versions, key=lambda each: each.created_ms):
        child = children.get(version.run_id)
        job = child.tags.get("mlflow.parentRunId") if child else version.run_id
        models[job] = model_uri(version)
    return [_entry(run, models.get(run.id)) for run in reversed(runs) if run.id not in children]


def _entry(run: RunRecord, model: str | None) -> dict[str, Any]:
    measure, scores = headline(run.metrics)
    began = datetime.fromtimestamp(run.began_ms / 1000).astimezone()
    status = _STATUSES.get(run.status, "unfinished")
    return {
        "run_id": run.id,
        "name": run.name,
        "started": began.isoformat(timespec="seconds"),
        "status": status,
        "error": redact(run.tags.get("error", "")) if status == "failed" else None,
        "measure": measure,
        "scores": scores,
        "fusion": run.tags.get("fusion"),
        "model": model,
    }


def _from_server(config: TrackingConfig) -> tuple[list[RunRecord], list[VersionRecord]]:
    with existing_mlflow(config) as client:
        from mlflow.exceptions import MlflowException

        try:
            experiments = [each.experiment_id for each in _all(client.search_experiments)]
            runs = [
                RunRecord(
                    *(run.info.run_id, run.info.run_name, run.info.status, run.info.start_time),
                    *(run.data.tags, run.data.metrics),
                )
                for stage in LISTED_STAGES
                for run in _all(client.search_runs, experiments, f"tags.stage = '{stage}'")
            ]
            return runs, [
                VersionRecord(each.name, each.version, each.run_id, each.creation_timestamp)
                for each in _all(client.search_model_versions)
            ]
        except MlflowException as error:
            problem = f"Could not list the runs at {config.resolved_uri}: {error}"
            raise JobError(redact(problem).partition("\n")[0]) from None


def _all(search: Any, *arguments: object) -> Iterator[Any]:
    yield from (page := search(*arguments))
    while page.token:
        yield from (page := search(*arguments, page_token=page.token))
