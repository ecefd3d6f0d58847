"""MLflow runs that are known by a key, so that resuming or repeating a job duplicates nothing."""

import time
from collections.abc import Callable, Mapping
from contextlib import closing, nullcontext, suppress
from typing import TYPE_CHECKING, Any

from twostream.config import fingerprint
from twostream.errors import InputError, JobError
from twostream.redaction import redact
from twostream.storage import Location
from twostream.tracking.artifacts import staging
from twostream.tracking.code_version import code_version
from twostream.tracking.tracker import Tracker

if TYPE_CHECKING:
    from mlflow import MlflowClient

__all__ = ["Run", "Tracker"]

_KEY_TAG = "twostream.key"
_DESCRIPTION_TAG = "mlflow.note.content"
_OURS_TAG = "mlflow.note.twostream"  # The UI hides the tags that begin with "mlflow.".
_MAX_PARAM_LENGTH = 6000
_PATIENCE_AFTER_FAILURE_SECONDS = 10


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
        self.key: str = fingerprint(tracker.receipts.output_id, parent and parent.key, key)
        self.tags: dict[str, str] = {**(parent.tags if parent else {}), **(tags or {})}
        self.on_open: Callable[[], None] = lambda: None
        self.is_open = False
        self._params = params or {}
        self._ids = tracker.receipts.read(self.key)
        self.has_receipt = bool(self._ids)
        self.is_logged: bool = (once and self.has_receipt) or bool(parent and parent.is_logged)
        self._began_ms = _now_ms()
        # What MLflow holds of this run. Only the outbox's thread uses these.
        self._child_keys: set[str] | None = None  # They are known only if the run is new.
        self._earlier_metrics: set[str] = set()
        self._logged_params: set[str] = set()
        self._earlier_steps: dict[str, set[int]] = {}

    def backdate(self, seconds: float) -> "Run":
        """Let the run begin so long before now, rather than when this object was made."""
        self._began_ms = _now_ms() - round(1000 * seconds)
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
        """Have `call(client, run_id)` made in the background. It raises if logging has failed."""
        if not self.is_logged:
            self.open()
            self._raise_if_refused()
            self.tracker.outbox.send(lambda: call(self.tracker.connection[0], self._ids["run"]))

    def open(self) -> None:
        if not (self.is_open or self.is_logged):
            if self.parent:
                self.parent.open()
            self._raise_if_refused()
            outbox = self.tracker.outbox
            self.tracker.receipts.delete(self.key)
            self.is_open = True
            outbox.send(lambda: self._find_or_create(*self.tracker.connection))
            self.on_open()

    def once(self, key: object, log: Callable[[], None]) -> None:
        """Call `log` unless an earlier job's call for this key has reached MLflow whole."""
        receipts, receipt = self.tracker.receipts, fingerprint(self.key, key)
        if not (self.is_logged or receipts.read(receipt)):
            log()
            self.send(lambda *_: receipts.write(receipt, self._ids))

    def _raise_if_refused(self) -> None:
        if error := self.tracker.error:
            raise error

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
        self.send(lambda client, run: self._log_new_params(client, run, params))

    def set_tag(self, name: str, value: str) -> None:
        self.send(lambda client, run: client.set_tag(run, name, value))

    def tag_child(self, child: "Run", name: str, value: str) -> None:
        """It works on a child that has ended, too."""

        def call(client: "MlflowClient", _: str) -> None:
            for found in child._search(client, self._ids["experiment"]):
                client.set_tag(found.info.run_id, name, value)

        self.send(call)

    def describe(self, markdown: str) -> None:
        self.send(lambda client, run: write_description(client, run, markdown))

    def log_text(self, text: str, name: str) -> None:
        def call(client: "MlflowClient", run: str) -> None:
            with staging(client, run) as staged:
                (staged.path / name).parent.mkdir(parents=True, exist_ok=True)
                (staged.path / name).write_text(text, encoding="utf-8")

        self.send(call)

    def log_folder(self, folder: Location) -> None:
        def call(client: "MlflowClient", run: str) -> None:
            with staging(client, run) as staged:
                staged.add(folder)

        self.send(call)

    def __enter__(self) -> "Run":
        return self

    def __exit__(self, kind: type[BaseException] | None, error: Any, trace: Any) -> None:
        """A root run also waits for all that was logged, and closes the tracker."""
        with nullcontext() if self.parent else closing(self.tracker):
            if self.is_open:
                self.is_open = False
                self._end(error)
            if self.parent is None and error is None:
                self.tracker.flush()
            elif self.parent is None:
                with suppress(JobError, InputError):  # The job's own error is the one to show.
                    self.tracker.flush(_PATIENCE_AFTER_FAILURE_SECONDS)

    def _end(self, error: BaseException | None) -> None:
        outbox, ended_ms = self.tracker.outbox, _now_ms()

        def terminate() -> None:
            run, (client, _) = self._ids["run"], self.tracker.connection
            status = "FINISHED"
            if cause := error or outbox.error:
                status = "KILLED" if isinstance(cause, KeyboardInterrupt) else "FAILED"
                client.set_tag(run, "error", _reason(cause)[:_MAX_PARAM_LENGTH])
            client.set_terminated(run, status, ended_ms)

        outbox.send(terminate, even_after_refusal=True)
        if error is None:
            outbox.send(lambda: self.tracker.receipts.write(self.key, self._ids))

    def _find_or_create(self, client: "MlflowClient", experiment: str) -> None:
        # Searching is the costliest call, and a new parent has only the children that we gave it.
        siblings = self.parent._child_keys if self.parent else None
        found: list[Any] = []
        if siblings is None or self.key in siblings:
            found = self._search(client, experiment)
        else:
            siblings.add(self.key)  # If the reply is lost, the next attempt must search.
        if found:
            run = found[0]
            client.update_run(run.info.run_id, status="RUNNING")
            if "error" in run.data.tags:  # It was the last attempt's.
                client.delete_tag(run.info.run_id, "error")
        else:
            tags = self.tags | code_version() | {_KEY_TAG: self.key}
            if self.parent:
                tags["mlflow.parentRunId"] = self.parent._ids["run"]
            run = client.create_run(experiment, self._began_ms, tags, self.name)
        self._ids = {"experiment": experiment, "run": run.info.run_id}
        self._child_keys = None if found else set()
        self._logged_params, self._earlier_metrics = set(run.data.params), set(run.data.metrics)
        self._earlier_steps = {}
        self._log_new_params(client, run.info.run_id, self._params)

    def _search(self, client: "MlflowClient", experiment: str) -> list[Any]:
        return client.search_runs([experiment], f"tags.`{_KEY_TAG}` = '{self.key}'")

    def _steps_before(self, client: "MlflowClient", run: str, metric: str) -> set[int]:
        if metric in self._earlier_metrics and metric not in self._earlier_steps:
            history = client.get_metric_history(run, metric)
            self._earlier_steps[metric] = {point.step for point in history}
        return self._earlier_steps.get(metric, set())

    def _log_new_params(
        self, client: "MlflowClient", run: str, params: Mapping[str, object]
    ) -> None:
        """MLflow refuses to change a parameter, so a resumed run keeps those that it has."""
        from mlflow.entities import Param

        if new := [name for name in params if name not in self._logged_params]:
            batch = [Param(name, str(params[name])[:_MAX_PARAM_LENGTH]) for name in new]
            client.log_batch(run, params=batch)
            self._logged_params.update(new)


def write_description(client: "MlflowClient", run: str, markdown: str) -> None:
    """One that somebody has edited in the UI is left as it is."""
    tags = client.get_run(run).data.tags
    if not tags.get(_DESCRIPTION_TAG) or fingerprint(tags[_DESCRIPTION_TAG]) == tags.get(_OURS_TAG):
        from mlflow.entities import RunTag

        text = markdown[:_MAX_PARAM_LENGTH]
        client.log_batch(
            run, tags=[RunTag(_DESCRIPTION_TAG, text), RunTag(_OURS_TAG, fingerprint(text))]
        )


def _reason(error: BaseException) -> str:
    return redact(str(error)) or type(error).__name__


def _now_ms() -> int:
    return time.time_ns() // 10**6
