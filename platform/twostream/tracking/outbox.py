"""Calls to MLflow, made in order on a thread of their own, so that an outage stalls nothing."""

import queue
import threading
import time
from collections.abc import Callable

from twostream.retrying import retry
from twostream.tracking.failures import Failure, classify, explain
from twostream.tracking.settings import mlflow_settings

# While a job works, calls are retried without limit. These apply once it waits for them.
OUTAGE_SECONDS = 300
SERVER_ERROR_SECONDS = 5
_JOIN_SECONDS = 5


class Outbox:
    """After a call has failed for good, later ones are dropped, so no run looks fully logged."""

    def __init__(self) -> None:
        self.error: Exception | None = None
        self._calls: queue.Queue[tuple[Callable[[], object], bool] | None] = queue.Queue()
        self._deadline: float | None = None  # It is set while `flush` waits.
        self._patience_seconds: float = OUTAGE_SECONDS
        self._is_down = False
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._deliver, name="mlflow-outbox", daemon=True)
        self._thread.start()

    def send(self, call: Callable[[], object], even_after_refusal: bool = False) -> None:
        """The call may be made more than once, so it must be harmless to repeat."""
        self._calls.put((call, even_after_refusal))

    def flush(self, patience_seconds: float | None = None) -> None:
        """Wait for every call. The patience is for an outage; slow calls take what they need."""
        self._patience_seconds = patience_seconds or OUTAGE_SECONDS
        self._deadline = time.monotonic() + self._patience_seconds
        try:
            self._calls.join()
        finally:
            self._deadline = None
        if self.error:
            raise self.error

    def close(self) -> None:
        """Drop the calls that are left, and end the thread."""
        self._closed.set()
        self._calls.put(None)
        self._thread.join(_JOIN_SECONDS)

    def _deliver(self) -> None:
        with mlflow_settings():
            while (item := self._calls.get()) and not self._closed.is_set():
                call, even_after_refusal = item
                try:
                    if not self.error or (even_after_refusal and not self._is_down):
                        warning = "MLflow is failing; what is logged is kept until it recovers."
                        retry(call, self._should_retry, warning, self._closed.wait)
                except Exception as error:
                    self._is_down = classify(error) is Failure.OUTAGE
                    self.error = self.error or explain(error)
                finally:
                    self._calls.task_done()

    def _should_retry(self, error: Exception, failing_seconds: float) -> bool:
        failure, deadline = classify(error), self._deadline
        if failure is Failure.REFUSAL or self.error or self._closed.is_set():
            return False
        if deadline is None:
            return True
        if failure is Failure.SERVER_ERROR:
            return failing_seconds < SERVER_ERROR_SECONDS
        return time.monotonic() < deadline or failing_seconds < self._patience_seconds
