"""Calls to MLflow, made in order on a thread of their own, so that an outage stalls nothing."""

import logging
import queue
import threading
import time
from collections.abc import Callable

from twostream.errors import JobError
from twostream.tracking.config import redact

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 300  # of waiting at the end of a job; during it there is no limit
_LONGEST_PAUSE_SECONDS = 5


class Outbox:
    def __init__(self) -> None:
        self._calls: queue.Queue[Callable[[], object]] = queue.Queue()
        self._failing_since: float | None = None
        self._refusal: Exception | None = None
        threading.Thread(target=self._deliver, daemon=True).start()

    def send(self, call: Callable[[], object]) -> None:
        """The call may be made more than once, so it must be harmless to repeat."""
        self._calls.put(call)

    def flush(self, patience_seconds: float = _PATIENCE_SECONDS) -> None:
        delivered, began = threading.Event(), time.monotonic()
        self.send(delivered.set)
        while not delivered.wait(0.2) and not self._refusal:
            since = self._failing_since
            if since and time.monotonic() - max(since, began) > patience_seconds:
                raise JobError(
                    "MLflow stopped answering. The work is saved; "
                    "run the same command when MLflow is back, to log it."
                )
        if self._refusal:
            raise JobError(f"Logging to MLflow failed: {redact(str(self._refusal))}")

    def _deliver(self) -> None:
        while True:
            call, pause = self._calls.get(), 0.25
            while error := _attempt(call):
                if not _may_pass(error):
                    self._refusal = error  # later calls would mark the run as fully logged
                    return
                if self._failing_since is None:
                    self._failing_since = time.monotonic()
                    log.warning("MLflow is not answering; what is logged is kept until it does.")
                time.sleep(pause := min(2 * pause, _LONGEST_PAUSE_SECONDS))
            self._failing_since = None


def _attempt(call: Callable[[], object]) -> Exception | None:
    try:
        call()
    except Exception as error:
        return error
    return None


def _may_pass(error: Exception) -> bool:
    """An outage, as opposed to a request that will never be accepted."""
    from boto3.exceptions import Boto3Error
    from botocore.exceptions import BotoCoreError

    if hasattr(error, "get_http_status_code"):  # MLflow's own
        status = error.get_http_status_code()
    else:
        status = getattr(getattr(error, "response", None), "status_code", None)
    if status:
        return status >= 500 or status == 429
    # Unless its server relays artifacts, MLflow uploads them to S3 itself.
    return isinstance(error, OSError | Boto3Error | BotoCoreError)
