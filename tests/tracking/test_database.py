"""The SQLite file, when it is made, interrupted, moved and copied."""

import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
import requests

from local_servers import free_port, serving
from tracking.jobs import MODEL, OUTPUT, files_in, job, python, root_run
from twostream.config import fingerprint
from twostream.errors import InputError
from twostream.storage import locate
from twostream.tracking.config import TrackingConfig
from twostream.tracking.registry import locate_model
from twostream.tracking.ui import open_ui

DATABASE = "twostream-work/mlflow.db"


def sql(statement, file=DATABASE):
    with closing(sqlite3.connect(file)) as connection, connection:
        return connection.execute(statement).fetchall()


def run_names():
    return sorted(name for (name,) in sql("SELECT name FROM runs"))


def file_receipts_by_path(uri):
    """Version 0.1 named the output's id after the database's URI."""
    (file,) = Path(OUTPUT, "logged").glob("*.json")
    file.rename(file.with_name(f"{fingerprint(uri, 'twostream')}.json"))


@pytest.mark.parametrize(
    ("transfer", "uri", "from_0_1"),
    [
        (shutil.move, None, False),
        (shutil.move, None, True),
        (shutil.copytree, None, True),
        (shutil.copytree, f"sqlite:///{DATABASE}", False),
    ],
)
def test_a_moved_or_copied_project_goes_on_by_itself(project, monkeypatch, transfer, uri, from_0_1):
    first = job(uri)
    if from_0_1:
        file_receipts_by_path(f"sqlite:///{project}/{DATABASE}")
    before = files_in(project)
    transfer(project, elsewhere := project.with_name("new é %20#?"))
    monkeypatch.chdir(elsewhere)

    assert job(uri).id == first.id
    job(uri, "second")
    assert run_names() == ["job", "second", "train", "train"]
    for name in ("job", "second"):
        model = locate_model(f"models:/{name}/1", TrackingConfig(uri=uri))
        assert model.uri.startswith(str(elsewhere))
        assert files_in(model) == MODEL
    with closing(sqlite3.connect(DATABASE)) as connection:
        assert f"{project}/" not in "".join(connection.iterdump())
    assert files_in(project) == before if transfer is shutil.copytree else not project.exists()


def test_mlflow_itself_finds_the_artifacts_after_a_move(project, monkeypatch):
    run = job().id
    monkeypatch.chdir(project.rename(project.with_name("moved")))
    port = free_port()
    code = (
        "from twostream.tracking.ui import open_ui, TrackingConfig;"
        f"open_ui(TrackingConfig(), {port})"
    )
    with serving([sys.executable, "-c", code], f"http://127.0.0.1:{port}/health") as printed:
        assert f"http://127.0.0.1:{port}/#/experiments/1/runs" in printed
        query = {"run_uuid": run, "path": "notes/recipe.yaml"}
        assert (
            requests.get(f"http://127.0.0.1:{port}/get-artifact", query).content.decode() == "跳舞"
        )
        with pytest.raises(InputError, match=f"Port {port} is taken"):
            open_ui(TrackingConfig(), port)

    import mlflow.artifacts

    monkeypatch.setenv("MLFLOW_TRACKING_URI", TrackingConfig().absolute_uri)
    model = mlflow.artifacts.download_artifacts("models:/job/1")  # `models serve` does this.
    assert files_in(Path(model, "data/twostream")) == MODEL
    assert not project.exists()


def test_a_database_that_moved_alone_keeps_its_artifacts(project):
    job()
    Path(DATABASE).rename("alone.db")
    assert (
        files_in(locate_model("models:/job/1", TrackingConfig(uri="sqlite:///alone.db"))) == MODEL
    )


def test_a_deleted_database_is_filled_again():
    job()
    Path(DATABASE).unlink()
    job()
    assert run_names() == ["job", "train"]


def test_looking_in_the_wrong_folder_makes_nothing(project):
    with pytest.raises(InputError, match="There is no MLflow database"):
        locate_model("models:/job/1", TrackingConfig())
    with pytest.raises(InputError, match="There is no MLflow database"):
        open_ui(TrackingConfig(), free_port())
    assert list(project.iterdir()) == []


def test_a_database_whose_migrations_were_interrupted_is_mended():
    from mlflow.store.db.utils import _initialize_tables
    from sqlalchemy import create_engine, event

    Path(DATABASE).parent.mkdir()
    engine = create_engine(f"sqlite:///{DATABASE}", isolation_level="AUTOCOMMIT")

    @event.listens_for(engine, "after_cursor_execute")
    def interrupt(connection, cursor, statement, *_):
        if "CREATE TABLE guardrails" in statement:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        _initialize_tables(engine)
    with pytest.raises(Exception, match="table guardrails already exists"):
        _initialize_tables(engine)
    engine.dispose()
    job()
    assert run_names() == ["job", "train"]


def test_other_files_are_never_replaced():
    Path("notes.db").write_text("These are my notes, and not a database.")
    with pytest.raises(InputError, match="not a usable MLflow database"):
        root_run("sqlite:///notes.db")
    sql("CREATE TABLE recipes AS SELECT 'soup'", "mine.db")
    job("sqlite:///mine.db")
    assert sql("SELECT * FROM recipes", "mine.db") == [("soup",)]


def test_a_kill_while_the_database_is_written_breaks_nothing():
    killed = python(
        """
import os, sqlite3
class Dying(sqlite3.Connection):
    def backup(self, target):
        target.execute("PRAGMA cache_size = 5")  # Pages now reach the file before the commit.
        die = lambda status, left, total: left < total / 2 and os.kill(os.getpid(), 9)
        super().backup(target, pages=10, progress=die)
connect = sqlite3.connect
sqlite3.connect = lambda *arguments: connect(*arguments, factory=Dying)
jobs.job()
"""
    )
    assert killed.wait() == -9
    assert locate(DATABASE).size() > 0
    job()
    assert run_names() == ["job", "train"]


def test_two_first_jobs_at_once_share_one_database():
    both = [python(f"jobs.job(name={name!r})") for name in "ab"]
    assert [each.wait() for each in both] == [0, 0]
    assert root_run(name="a").has_receipt
    assert root_run(name="b").has_receipt
    assert run_names() == ["a", "b", "train", "train"]
