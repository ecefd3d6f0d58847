"""Records of which runs have reached MLflow whole, so that a repeated job need not connect."""

import uuid
from contextlib import nullcontext

from twostream.config import fingerprint
from twostream.redaction import redact
from twostream.storage import Location
from twostream.tracking.config import TrackingConfig
from twostream.tracking.database import Database

RunIds = dict[str, str]  # It has the keys "experiment" and "run".


class Receipts:
    """They lie in `logged/OUTPUT_ID/` under the output, one for each run's key.

    The output's id is random and goes into every key, so a deleted output starts new runs.
    """

    def __init__(self, config: TrackingConfig, output: Location) -> None:
        self._config, self._folder = config, output / "logged"
        self._database = Database(file) if (file := config.sqlite_file) else None
        self.output_id = self._find_output_id()

    def read(self, key: str) -> RunIds:
        """Empty unless the run is logged."""
        file = self._file(key)
        ids = file.read_json() if file.is_file() else {}
        return ids if ids and self._is_in_mlflow(ids) else {}

    def write(self, key: str, ids: RunIds) -> None:
        self._file(key).write_json(ids)

    def delete(self, key: str) -> None:
        self._file(key).delete()

    def _file(self, key: str) -> Location:
        return self._folder / f"{self.output_id}/{key}.json"

    def _is_in_mlflow(self, ids: RunIds) -> bool:
        """A SQLite file is known by the runs in it, since its path may change."""
        return not self._database or self._database.has_run(ids["run"], self._config.experiment)

    def _find_output_id(self) -> str:
        file = self._id_file("sqlite" if self._database else self._config.resolved_uri)
        if not file.is_file():
            with self._database.lock() if self._database else nullcontext():
                if not file.is_file():
                    file.write_json(self._earlier_output_id() or uuid.uuid4().hex)
        return file.read_json()

    def _id_file(self, server: str) -> Location:
        return self._folder / f"{fingerprint(redact(server), self._config.experiment)}.json"

    def _earlier_output_id(self) -> str | None:
        """Version 0.1 filed the id under the SQLite file's path, which may since have changed."""
        if not self._database:
            return None
        for entry in sorted(self._folder.walk(), key=lambda entry: -entry.modified_ns):
            output_id, _, name = entry.path.partition("/")
            if name.endswith(".json") and self._is_in_mlflow(
                (self._folder / entry.path).read_json()
            ):
                return output_id
        file = self._id_file(self._config.resolved_uri)  # A job may have died before any receipt.
        return file.read_json() if file.is_file() else None
