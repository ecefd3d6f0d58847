import os

from pydantic import field_serializer

from twostream.config import Config
from twostream.redaction import redact
from twostream.storage import Location, locate
from twostream.workspace import workspace


class TrackingConfig(Config):
    uri: str | None = None
    experiment: str = "twostream"

    @property
    def sqlite_file(self) -> Location | None:
        scheme, _, path = self.resolved_uri.partition(":///")
        return locate(path.partition("?")[0]) if scheme == "sqlite" else None

    @property
    def resolved_uri(self) -> str:
        """It may hold a password: pass it to MLflow, and show only `redact` of it."""
        given = self.uri or os.environ.get("MLFLOW_TRACKING_URI")
        return given or f"sqlite:///{workspace() / 'mlflow.db'}"

    @field_serializer("uri", when_used="json")
    def _without_password(self, uri: str | None) -> str | None:
        return uri and redact(uri)
