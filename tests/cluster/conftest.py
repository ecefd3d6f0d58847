"""Real S3, PostgreSQL, MLflow and two Ray hosts, inside the namespaces of `make test-cluster`."""

import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

from cluster.hosts import HUB, Hosts, ip
from cluster.relay import Relay

S3_PORT, MLFLOW_PORT, POSTGRESQL_PORT = 9000, 9010, 9020


@pytest.fixture(scope="session")
def folder():
    """Short, because Ray makes sockets in it. It stays if a test fails, for its logs."""
    if "TWOSTREAM_TESTS_ISOLATED" not in os.environ:
        pytest.exit("These tests change networks and mounts, so run `make test-cluster`.")
    return Path(tempfile.mkdtemp(prefix="ts", dir="/tmp"))


@pytest.fixture(scope="session")
def aws(folder, request):
    """This process reaches S3 directly, so no trap or outage touches it."""
    from stack import services

    environment = services.aws_environment(S3_PORT)
    os.environ.pop("AWS_SESSION_TOKEN", None)
    os.environ.update(environment, XDG_CACHE_HOME=str(folder / "cache"))
    with services.seaweedfs(folder, environment):
        yield environment
    if not request.session.testsfailed:
        shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture(scope="module")
def _lab(folder, aws):
    from stack import services

    from twostream.datasets.config import SquaresConfig
    from twostream.datasets.squares import generate_squares
    from twostream.storage import locate
    from twostream.tracking.client import open_client
    from twostream.tracking.config import TrackingConfig

    ip("link", "add", "name", "hub", "address", "02:00:00:00:00:01", "type", "bridge")
    ip("address", "add", f"{HUB}/24", "dev", "hub")
    ip("link", "set", "dev", "hub", "up")
    s3 = Relay((HUB, S3_PORT), (services.LOOPBACK, S3_PORT))
    tracking = Relay((HUB, MLFLOW_PORT), (services.LOOPBACK, MLFLOW_PORT))
    password = secrets.token_hex(20)
    environment = aws | {"AWS_ENDPOINT_URL": s3.url}
    environment["MLFLOW_TRACKING_URI"] = tracking.url.replace("//", f"//ann:{password}@")

    with ExitStack() as stack:
        database = stack.enter_context(services.postgresql(folder, POSTGRESQL_PORT))
        wait_for_mlflow = stack.enter_context(
            services.mlflow_server(folder, MLFLOW_PORT, database, aws)
        )
        (small_disk := folder / "small").mkdir()  # both hosts see it
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64k", "none", small_disk], check=True)
        stack.callback(subprocess.run, ["umount", "--lazy", small_disk])
        hosts = Hosts(folder, environment)
        stack.callback(hosts.stop)
        hosts.start()
        bucket = locate(f"s3://{services.BUCKET}")
        generate_squares(SquaresConfig(train_clips=6, test_clips=2), bucket / "videos")
        (bucket / "recipe.yaml").write_bytes(Path(__file__).with_name("recipe.yaml").read_bytes())
        wait_for_mlflow()
        yield SimpleNamespace(
            hosts=hosts,
            bucket=bucket,
            s3=s3,
            tracking=tracking,
            mlflow=open_client(TrackingConfig(uri=f"http://{services.LOOPBACK}:{MLFLOW_PORT}")),
            small_disk=small_disk,
            secrets=[password, aws["AWS_SECRET_ACCESS_KEY"]],
        )


@pytest.fixture
def lab(lab_as_left):
    """With both hosts up."""
    lab_as_left.hosts.add_worker_if_lost()
    lab_as_left.hosts.wait_until_whole()
    return lab_as_left


@pytest.fixture
def lab_as_left(_lab):
    _lab.s3.requests.clear()
    yield _lab
    for relay in (_lab.s3, _lab.tracking):
        relay.traps.clear()
        relay.gates.clear()
        relay.is_down = False
    _lab.hosts.stop_jobs()
