"""One job's link to MLflow, from the first thing that it logs until it ends."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from importlib import import_module
from typing import TYPE_CHECKING

from twostream.errors import JobError
from twostream.redaction import redact
from twostream.storage import Location
from twostream.tracking.client import close_client, connect
from twostream.tracking.config import TrackingConfig
from twostream.tracking.database import Database
from twostream.tracking.outbox import Outbox
from twostream.tracking.receipts import Receipts
from twostream.tracking.settings import mlflow_settings

if TYPE_CHECKING:
    from mlflow import MlflowClient

# MLflow imports these, and so do jobs. If two threads import one package at the same time, either
# can be handed it half initialised, so they are imported before the outbox's thread starts.
_SHARED_IMPORTS = ("pandas", "requests", "scipy.sparse")


class Tracker:
    """Connects only once there is something to log, so a finished job never imports MLflow.

    `close` undoes all that it did to the process. Logging after that connects again.
    """

    def __init__(self, config: TrackingConfig, output: Location) -> None:
        self.config = config
        self.server = redact(config.resolved_uri)
        if file := config.sqlite_file:
            Database(file).follow_move()
        self.receipts = Receipts(config, output)
        # The working directory may change before the connection is made.
        self._absolute = config.model_copy(update={"uri": config.absolute_uri})
        self._cleanup = ExitStack()
        self._connecting = threading.Lock()
        self._connection: tuple[MlflowClient, str] | None = None
        self._failure: JobError | None = None
        self._outbox: Outbox | None = None

    @property
    def connection(self) -> tuple["MlflowClient", str]:
        """A client and the experiment's id."""
        with self._connecting:
            if self._failure:  # A failing job tries to log its failure, and should not wait twice.
                raise self._failure
            try:
                self._connection = self._connection or connect(self._absolute)
            except JobError as error:
                self._failure = error
                raise
            return self._connection

    @property
    def outbox(self) -> Outbox:
        """A server must answer now, before any work. A SQLite file is opened in the background."""
        if self._outbox is None:
            if self.config.sqlite_file:
                for name in _SHARED_IMPORTS:
                    import_module(name)
            else:
                _ = self.connection
            self._cleanup.enter_context(mlflow_settings())
            self._outbox = Outbox()
            self.on_close(self._outbox.close)
        return self._outbox

    @property
    def error(self) -> Exception | None:
        """Why logging was given up, if it was."""
        return self._outbox.error if self._outbox else None

    def flush(self, patience_seconds: float | None = None) -> None:
        if self._outbox:
            self._outbox.flush(patience_seconds)

    def on_close(self, callback: Callable[[], object]) -> None:
        self._cleanup.callback(callback)

    def close(self) -> None:
        """What has not been flushed is dropped."""
        self._cleanup.close()
        if self._connection:
            close_client(self._connection[0])
        self._outbox = self._connection = self._failure = None
