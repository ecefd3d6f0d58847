"""Outages are waited out, and lasting failures are named at once."""

import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from cluster.relay import Relay, Trap
from local_servers import free_port, serving
from tracking.jobs import MODEL, files_in, job, root_run, saved_model
from twostream.errors import JobError
from twostream.tracking import outbox, settings
from twostream.tracking.client import existing_mlflow
from twostream.tracking.config import TrackingConfig
from twostream.tracking.registry import locate_model, log_model
from twostream.tracking.settings import MLFLOW_ENVIRONMENT


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The port and the artifact folder of a real tracking server."""
    folder, port = tmp_path_factory.mktemp("server"), free_port()
    command = [
        *(sys.executable, "-m", "mlflow", "server", "--port", port, "--workers", 1),
        *("--backend-store-uri", f"sqlite:///{folder}/mlflow.db"),
        *("--artifacts-destination", folder / "artifacts"),
    ]
    environment = os.environ | MLFLOW_ENVIRONMENT | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with serving(command, f"http://127.0.0.1:{port}/health", environment):
        yield port, folder / "artifacts"


@pytest.fixture
def relay(server):
    return Relay(("127.0.0.1", 0), ("127.0.0.1", server[0]))


def status_of(run):
    with existing_mlflow(run.tracker.config) as client:
        return client.get_run(run.id).info.status


def test_a_dead_server_fails_before_any_work():
    before = dict(os.environ)
    with (
        pytest.raises(JobError, match=r"does not answer at http://\*\*\*@127") as raised,
        root_run(f"http://ann:hunter2@127.0.0.1:{free_port()}") as run,
    ):
        run.open()
        pytest.fail("The work began.")
    assert "hunter2" not in str(raised.value)
    assert dict(os.environ) == before


def test_dropped_requests_are_repeated_and_the_model_comes_back(relay):
    relay.traps += [Trap("runs/create", print, skip=1), Trap("PUT .*safetensors", print)]
    run = job(relay.url).child("train", "train").id
    assert relay.traps == []
    for uri in (f"mlflow-artifacts:/1/{run}/artifacts/model", "models:/job/1"):
        assert files_in(locate_model(uri, TrackingConfig(uri=relay.url))) == MODEL
    assert [each.name for each in threading.enumerate() if "mlflow" in each.name.lower()] == []


def test_a_long_outage_ends_the_job_and_the_same_command_logs_the_rest(relay, monkeypatch):
    monkeypatch.setattr(outbox, "OUTAGE_SECONDS", 0.3)
    with pytest.raises(JobError, match="stopped answering"), root_run(relay.url, "late") as run:
        first = run.id
        relay.is_down = True
    relay.is_down = False
    assert job(relay.url, "late").id == first
    assert status_of(run) == "FINISHED"


def test_a_large_file_is_given_longer_than_other_requests(relay, monkeypatch):
    monkeypatch.setitem(MLFLOW_ENVIRONMENT, "MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
    monkeypatch.setattr(settings, "_REQUEST_SECONDS", 1)
    monkeypatch.setattr(settings, "_SLOWEST_BYTES_PER_SECOND", 100)
    released = threading.Event()
    relay.gates["PUT .*weights"] = lambda: released.wait(2) or True
    with root_run(relay.url, "large") as run:
        run.log_text("x" * 5000, "weights")
    assert len(relay.matching("PUT .*weights")) == 1


def test_a_server_that_cannot_store_artifacts_is_no_outage(relay, server, monkeypatch):
    monkeypatch.setattr(outbox, "SERVER_ERROR_SECONDS", 0.3)
    with pytest.raises(JobError, match="fails to store"), root_run(relay.url, "blocked") as run:
        (blocker := server[1] / "1" / run.id).parent.mkdir(parents=True, exist_ok=True)
        blocker.write_text("A file lies where the run's folder belongs.")
        run.log_text("text", "recipe.yaml")
    assert status_of(run) == "FAILED"


def test_a_full_database_is_named_and_stops_the_job():
    def fill(client, _):
        with client._tracking_client.store.engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA max_page_count = 1")  # SQLite's own "disk is full".

    with pytest.raises(JobError, match="A disk is full"), root_run() as run:
        run.send(fill)
        run.log_params({str(number): "x" * 5000 for number in range(50)})
        with pytest.raises(JobError):
            run.tracker.flush()
        run.log_metrics({"loss": 1})
        pytest.fail("The work went on.")
    assert not root_run().has_receipt


def test_an_artifact_store_that_denies_access_is_named(monkeypatch):
    class Denying(BaseHTTPRequestHandler):
        def do_PUT(self):
            self.send_response(403)
            self.end_headers()
            self.wfile.write(b"<Error><Code>AccessDenied</Code></Error>")

    s3 = ThreadingHTTPServer(("127.0.0.1", 0), Denying)
    threading.Thread(target=s3.serve_forever, daemon=True).start()
    monkeypatch.setenv("MLFLOW_S3_ENDPOINT_URL", f"http://127.0.0.1:{s3.server_port}")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_DEFAULT_REGION"):
        monkeypatch.setenv(name, "test")
    job(name="first")
    with existing_mlflow(TrackingConfig()) as client:
        client.rename_experiment("1", "local")
        client.create_experiment("twostream", "s3://bucket/mlflow")
    with pytest.raises(JobError, match=r"denies access.*AccessDenied"), root_run() as run:
        log_model(run, saved_model())
    s3.shutdown()
    assert status_of(run) == "FAILED"
    assert not Path("mlruns").exists()
