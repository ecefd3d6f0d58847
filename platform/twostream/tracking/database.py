"""MLflow's SQLite file: made atomically, and kept right when its folder is moved or copied.

It is read with `sqlite3`, so that a finished job never imports MLflow.
"""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from filelock import FileLock

from twostream.errors import InputError, JobError
from twostream.tracking.config import escape

_ARTIFACTS = "mlflow-artifacts"
_BUSY_SECONDS = 60
# The tables and columns that say where artifacts are.
_ARTIFACT_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


class RunRecord(NamedTuple):
    id: str
    name: str
    status: str
    began_ms: int
    tags: dict[str, str]
    metrics: dict[str, float]


class VersionRecord(NamedTuple):
    name: str
    version: int | str
    run_id: str
    created_ms: int


class Database:
    def __init__(self, file: Path) -> None:
        self.file = file
        self.artifact_root = escape(file.parent / _ARTIFACTS)

    def exists(self) -> bool:
        """MLflow adds its default experiment once the schema is whole, and never removes it."""
        return bool(self._select("experiments", "1", "1 LIMIT 1"))

    def has_run(self, run_id: str, experiment: str) -> bool:
        named = "SELECT experiment_id FROM experiments WHERE name = ?"
        where = f"run_uuid = ? AND experiment_id IN ({named})"
        return bool(self._select("runs", "1", where, run_id, experiment))

    def runs(self, stages: Sequence[str]) -> list[RunRecord]:
        """Those of these stages that nobody has deleted."""
        marks = ", ".join("?" * len(stages))
        tagged = f"SELECT run_uuid FROM tags WHERE key = 'stage' AND value IN ({marks})"
        staged, active = f"run_uuid IN ({tagged})", "lifecycle_stage = 'active'"
        columns = "run_uuid, name, status, start_time"
        rows = self._select("runs", columns, f"{staged} AND {active}", *stages)
        runs = {row[0]: RunRecord._make((*row, {}, {})) for row in rows}
        for table, field in (("tags", "tags"), ("latest_metrics", "metrics")):
            for run, key, value in self._select(table, "run_uuid, key, value", staged, *stages):
                if run in runs:
                    getattr(runs[run], field)[key] = value
        return list(runs.values())

    def model_versions(self) -> list[VersionRecord]:
        columns = "name, version, run_id, creation_time"
        kept = "current_stage != 'Deleted_Internal'"
        return list(map(VersionRecord._make, self._select("model_versions", columns, kept)))

    def lock(self) -> FileLock:
        self.file.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(f"{self.file}.lock")

    def create_if_missing(self) -> None:
        """MLflow would run its migrations on the file itself, and could not resume them.

        They run in memory instead, and one transaction writes the result. That also replaces a
        file in which they were once interrupted.
        """
        if self.exists():
            return
        from mlflow.store.db.utils import _initialize_tables
        from sqlalchemy import create_engine

        with closing(sqlite3.connect(":memory:")) as new:
            _initialize_tables(create_engine("sqlite://", creator=lambda: new))
            with new:
                new.execute(
                    "INSERT INTO experiments (experiment_id, name, lifecycle_stage, "
                    "artifact_location, creation_time, last_update_time) "
                    "VALUES (0, 'Default', 'active', :root, :now, :now)",
                    {"root": self.artifact_root, "now": time.time_ns() // 10**6},
                )
            with self.lock(), self._connect() as target:
                if _holds_no_data(target):
                    new.backup(target)

    def follow_move(self) -> None:
        """MLflow saves absolute paths to artifacts, so point them at the folder beside the file."""
        where = f"artifact_location LIKE '/%/{_ARTIFACTS}' AND artifact_location != ?"
        for (old,) in self._select(
            "experiments", "DISTINCT artifact_location", where, self.artifact_root
        ):
            if self._artifacts_stayed_in(old):
                continue
            with self._connect() as connection, connection:
                for table, column in _ARTIFACT_COLUMNS:
                    connection.execute(
                        f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                        f"WHERE instr({column} || '/', :old || '/') = 1",
                        {"old": old, "new": self.artifact_root},
                    )

    def _artifacts_stayed_in(self, old_root: str) -> bool:
        """They did if the file was moved alone, or if someone chose that place for them."""
        runs = self._select("runs", "run_uuid", "instr(artifact_uri, ?) = 1", f"{old_root}/")

        def holds_any(root: str) -> bool:
            return any(Path(unquote(root), run).is_dir() for (run,) in runs)

        return not holds_any(self.artifact_root) and holds_any(old_root)

    def _select(self, table: str, columns: str, where: str, *values: str) -> list[tuple]:
        """No rows if the file or the table is not there yet."""
        if not self.file.exists():
            return []
        with self._connect() as connection:
            if table not in _tables(connection):
                return []
            return connection.execute(
                f"SELECT {columns} FROM {table} WHERE {where}", values
            ).fetchall()

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.file, _BUSY_SECONDS)) as connection:
                yield connection
        except sqlite3.OperationalError as error:
            raise JobError(f"Could not use MLflow's database {self.file}: {error}.") from None
        except sqlite3.DatabaseError as error:
            raise InputError(f"{self.file} is not a usable MLflow database: {error}.") from None


def _tables(connection: sqlite3.Connection) -> set[str]:
    rows = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
    return {name for (name,) in rows}


def _holds_no_data(connection: sqlite3.Connection) -> bool:
    """Whether it is empty, or has no more than what MLflow's migrations themselves write."""
    tables = _tables(connection)
    return not tables or (
        "experiments" in tables
        and not any(
            connection.execute(f'SELECT 1 FROM "{table}" LIMIT 1').fetchall()
            for table in tables - {"alembic_version", "workspaces"}
        )
    )
