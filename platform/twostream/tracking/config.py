"""Where MLflow is."""

import os
import re
from pathlib import Path
from urllib.parse import quote, unquote

from pydantic import field_serializer

from twostream.config import Config
from twostream.redaction import redact
from twostream.workspace import workspace

TRAINING_VIEW = "?workflowType=machine_learning"  # Without it, the UI may show its GenAI pages.
_SQLITE_URI = re.compile(r"(?P<scheme>sqlite(\+\w+)?):///(?P<path>[^?]+)(?P<query>.*)")


class TrackingConfig(Config):
    uri: str | None = None
    experiment: str = "twostream"

    @property
    def sqlite_file(self) -> Path | None:
        sqlite = _SQLITE_URI.fullmatch(self.resolved_uri)
        return Path(unquote(sqlite["path"])).expanduser().resolve() if sqlite else None

    @property
    def resolved_uri(self) -> str:
        """It may hold a password: pass it to MLflow, and show only `redact` of it."""
        given = self.uri or os.environ.get("MLFLOW_TRACKING_URI")
        return given or f"sqlite:///{escape(workspace() / 'mlflow.db')}"

    @property
    def absolute_uri(self) -> str:
        """MLflow caches connections by URI, so it must never be given a relative path."""
        if sqlite := _SQLITE_URI.fullmatch(self.resolved_uri):
            return f"{sqlite['scheme']}:///{escape(self.sqlite_file)}{sqlite['query']}"
        return self.resolved_uri

    @field_serializer("uri", when_used="json")
    def _without_password(self, uri: str | None) -> str | None:
        return uri and redact(uri)


def escape(path: object) -> str:
    """A path as MLflow must be given it, since MLflow reads every path as a URI."""
    return re.sub(r"[%?#]", lambda special: quote(special[0]), str(path))
