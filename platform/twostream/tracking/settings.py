"""MLflow is configured through the whole process, so our settings last only while we use it."""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_TIMEOUT = "MLFLOW_HTTP_REQUEST_TIMEOUT"
_REQUEST_SECONDS = 20
_SLOWEST_BYTES_PER_SECOND = 10**6

MLFLOW_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",  # The URL may hold a password.
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",  # The outbox retries, without stalling the job.
    "AWS_REQUEST_CHECKSUM_CALCULATION": "when_required",  # Some S3 servers reject the default.
    _TIMEOUT: str(_REQUEST_SECONDS),
}

_lock = threading.Lock()
_users = 0
_restore = ExitStack()
_variables_set: set[str] = set()


@contextmanager
def mlflow_settings() -> Iterator[None]:
    """Uses may overlap, on any threads. Variables that the caller has set are respected."""
    global _users
    with _lock:
        _users += 1
        if _users == 1:
            _apply()
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _restore.close()


def _apply() -> None:
    # Otherwise importing MLflow gives its own, Alembic's and SQLAlchemy's loggers new handlers.
    for name, value in (MLFLOW_ENVIRONMENT | {"MLFLOW_CONFIGURE_LOGGING": "false"}).items():
        if name not in os.environ:
            os.environ[name] = value
            _variables_set.add(name)
            _restore.callback(os.environ.pop, name, None)
    _restore.callback(_variables_set.clear)
    for logger in map(logging.getLogger, ("mlflow", "alembic")):
        _restore.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)  # What they log as an error, they also raise.


@contextmanager
def timeout_for_transfer(size: int) -> Iterator[None]:
    """A server that relays artifacts replies only once it has passed the whole file on."""
    if _TIMEOUT not in _variables_set:
        yield
        return
    os.environ[_TIMEOUT] = str(_REQUEST_SECONDS + size // _SLOWEST_BYTES_PER_SECOND)
    try:
        yield
    finally:
        os.environ[_TIMEOUT] = str(_REQUEST_SECONDS)
