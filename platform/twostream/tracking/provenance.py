"""What a run was made from and made on."""

import json
import threading
from contextlib import suppress
from itertools import count
from typing import TYPE_CHECKING

from twostream.errors import InputError, JobError
from twostream.tracking.runs import Run

if TYPE_CHECKING:
    from mlflow import MlflowClient

_SYSTEM_SAMPLE_SECONDS = 10


def log_dataset(run: Run, name: str, uri: str, digest: str, profile: dict[str, int]) -> None:
    def call(client: "MlflowClient", run_id: str) -> None:
        from mlflow.entities import Dataset, DatasetInput

        kind = "s3" if uri.startswith("s3://") else "local"
        dataset = Dataset(name, digest, kind, json.dumps({"uri": uri}), None, json.dumps(profile))
        client.log_inputs(run_id, [DatasetInput(dataset)])

    run.send(call)


def log_system_metrics(run: Run) -> None:
    """The driver machine's load, for as long as the run is open."""
    import psutil

    stopped = threading.Event()

    def sample() -> None:
        psutil.cpu_percent()
        for step in count():
            if stopped.wait(_SYSTEM_SAMPLE_SECONDS) or not run.is_open:
                return
            metrics = {
                "system/cpu_utilization_percentage": psutil.cpu_percent(),
                "system/system_memory_usage_percentage": psutil.virtual_memory().percent,
            }
            with suppress(InputError, JobError):  # The job's own thread reports these.
                run.log_metrics(metrics, step)

    sampler = threading.Thread(target=sample, name="system-metrics", daemon=True)
    sampler.start()
    run.tracker.on_close(sampler.join)
    run.tracker.on_close(stopped.set)  # Callbacks run in reverse, so this one comes first.
