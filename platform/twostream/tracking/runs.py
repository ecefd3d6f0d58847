"""MLflow runs that are known by a key, so that resuming or repeating a job duplicates nothing."""

import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from twostream.config import fingerprint
from twostream.errors import JobError
from twostream.storage import Location
from twostream.tracking.client import connect
from twostream.tracking.code_version import code_version
from twostream.tracking.config import TrackingConfig, redact
from twostream.tracking.outbox import Outbox

if TYPE_CHECKING:
    from mlflow import MlflowClient

_KEY_TAG = "twostream.key"
_MAX_PARAM_LENGTH = 6000


class Tracker:
    """Connects only once there is something to log, so a finished job never imports MLflow."""

    def __init__(self, config: TrackingConfig, output: Location) -> None:
        self.config = config
        self.server = redact(config.resolved_uri)
        self.receipts = output / "logged" / _pairing(config, output)
        self._failure: JobError | None = None

    @cached_property
    def connection(self) -> tuple["MlflowClient", str]:
        if self._failure:  # a failing job tries to log its failure, and should not wait twice
            raise self._failure
        try:
            return connect(self.config)
        except JobError as error:
            self._failure = error
            raise

    @cached_property
    def outbox(self) -> Outbox:
        return Outbox()

    def flush(self, **patience: float) -> None:
        if "outbox" in vars(self):
            self.outbox.flush(**patience)


def _pairing(config: TrackingConfig, output: Location) -> str:
    """An id for this output in this MLflow. If either is deleted, runs start afresh."""
    file = output / f"logged/{fingerprint(redact(config.resolved_uri), config.experiment)}.json"
    database = config.sqlite_file
    if not file.is_file() or (database and not database.is_file()):
        file.write_json(uuid.uuid4().hex)
    return file.read_json()


class Run:
    """A run that comes into being with the first thing logged to it.

    Once all of it has reached MLflow, a receipt is saved under `output`. With `once`, a run that
    has a receipt ignores whatever is logged to it.
    """

    def __init__(
        self,
        tracker: Tracker,
        name: str,
        key: object,
        *,
        params: Mapping[str, object] | None = None,
        tags: Mapping[str, str] | None = None,
        parent: "Run | None" = None,
        once: bool = True,
    ) -> None:
        self.tracker, self.name, self.parent = tracker, name, parent
        self.key: str = fingerprint(tracker.receipts.name, parent and parent.key, key)
        self.tags: dict[str, str] = {**(parent.tags if parent else {}), **(tags or {})}
        self.on_open: Callable[[], None] = lambda: None
        self.is_open = False
        self._params = params or {}
        self._receipt = tracker.receipts / f"{self.key}.json"
        self._ids: dict[str, str] = self._receipt.read_json() if self._receipt.is_file() else {}
        self.has_receipt = bool(self._ids)
        self.is_logged: bool = (once and self.has_receipt) or bool(parent and parent.is_logged)
        self._began_ms = _now_ms()

    def backdate(self, seconds: float) -> "Run":
        """For work that was over before its run is logged."""
        self._began_ms -= round(1000 * seconds)
        return self

    def child(
        self, name: str, stage: str, key: object = None, params: Mapping[str, object] | None = None
    ) -> "Run":
        tags = {"stage": stage}
        return Run(self.tracker, name, (name, key), params=params, tags=tags, parent=self)

    @property
    def id(self) -> str:
        if not self._ids:
            self.open()
            self.tracker.flush()
        return self._ids["run"]

    @property
    def page(self) -> str:
        """The path of the run's page in the MLflow UI."""
        run = self.id
        return f"/#/experiments/{self._ids['experiment']}/runs/{run}"

    def send(self, call: Callable[["MlflowClient", str], object]) -> None:
        """Have `call(client, run_id)` made in the background."""
        if not self.is_logged:
            self.open()
            client, _ = self.tracker.connection
            self.tracker.outbox.send(lambda: call(client, self._ids["run"]))

    def open(self) -> None:
        if not (self.is_open or self.is_logged):
            if self.parent:
                self.parent.open()
            connection = self.tracker.connection
            self._receipt.delete()
            self.tracker.outbox.send(lambda: self._find_or_create(*connection))
            self.is_open = True
            self.on_open()

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        """A step that the run already has, from before a restart, is left as it is."""
        stamp = _now_ms()

        def call(client: "MlflowClient", run: str) -> None:
            from mlflow.entities import Metric

            if step is None or step not in self._steps_before(client, run, next(iter(metrics))):
                batch = [Metric(name, value, stamp, step or 0) for name, value in metrics.items()]
                client.log_batch(run, batch)

        self.send(call)

    def log_params(self, params: Mapping[str, object]) -> None:
        self.send(lambda client, run: _log_new_params(client, run, params))

    def set_tag(self, name: str, value: str) -> None:
        self.send(lambda client, run: client.set_tag(run, name, value))

    def log_text(self, text: str, name: str) -> None:
        self.send(lambda client, run: client.log_text(run, text, name))

    def log_folder(self, folder: Location) -> None:
        def call(client: "MlflowClient", run: str) -> None:
            with downloaded(folder) as path:
                client.log_artifacts(run, str(path))

        self.send(call)

    def __enter__(self) -> "Run":
        return self

    def __exit__(self, kind: type[BaseException] | None, error: Any, trace: Any) -> None:
        if not self.is_open:
            return
        if error is not None:
            self.set_tag("error", redact(str(error))[:_MAX_PARAM_LENGTH])
        status = "FINISHED" if kind is None else "KILLED" if kind is KeyboardInterrupt else "FAILED"
        ended_ms = _now_ms()
        self.send(lambda client, run: client.set_terminated(run, status, ended_ms))
        if kind is None:
            self.send(lambda *_: self._receipt.write_json(self._ids))
        self.is_open = False
        if self.parent is None and kind is None:
            self.tracker.flush()
        elif self.parent is None:
            with suppress(JobError):  # the first error is the one to show
                self.tracker.flush(patience_seconds=10)

    def _find_or_create(self, client: "MlflowClient", experiment: str) -> None:
        if found := client.search_runs([experiment], f"tags.`{_KEY_TAG}` = '{self.key}'"):
            run = found[0].info.run_id
            client.update_run(run, status="RUNNING")
        else:
            tags = self.tags | code_version() | {_KEY_TAG: self.key}
            if self.parent:
                tags["mlflow.parentRunId"] = self.parent._ids["run"]
            run = client.create_run(experiment, self._began_ms, tags, self.name).info.run_id
        self._ids = {"experiment": experiment, "run": run}
        self._earlier_steps: dict[str, set[int]] = {}
        _log_new_params(client, run, self._params)

    def _steps_before(self, client: "MlflowClient", run: str, metric: str) -> set[int]:
        if metric not in self._earlier_steps:
            history = client.get_metric_history(run, metric)
            self._earlier_steps[metric] = {point.step for point in history}
        return self._earlier_steps[metric]


@contextmanager
def downloaded(folder: Location, name: str = "copy") -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        for entry in folder.walk():
            copy = Path(scratch, name, entry.path)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes((folder / entry.path).read_bytes())
        yield Path(scratch, name)


def _log_new_params(client: "MlflowClient", run: str, params: Mapping[str, object]) -> None:
    """MLflow refuses to change a parameter, so a resumed run keeps those that it has."""
    from mlflow.entities import Param

    if params:
        known = client.get_run(run).data.params
        new = {name: str(value) for name, value in params.items() if name not in known}
        client.log_batch(run, params=[Param(k, v[:_MAX_PARAM_LENGTH]) for k, v in new.items()])


def _now_ms() -> int:
    return time.time_ns() // 10**6
