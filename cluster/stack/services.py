"""SeaweedFS, PostgreSQL and an MLflow server, each on loopback for as long as a context lasts."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.request import urlopen

import boto3
from botocore.config import Config

from twostream.tracking.settings import MLFLOW_ENVIRONMENT

BUCKET = "twostream"
LOOPBACK = "127.0.0.1"
_START_SECONDS = 180


class Service:
    """A process group with its output in a file."""

    def __init__(
        self, command: Sequence[object], log: Path, environment: Mapping[str, str] = {}
    ) -> None:
        self.log = log
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                list(map(str, command)),
                env={**os.environ, **environment},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def wait_until(self, answers: Callable[[], object]) -> None:
        """Until the call raises nothing."""
        deadline = time.monotonic() + _START_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(Exception):
                answers()
                return
            time.sleep(0.3)
        ending = self.log.read_text(errors="replace")[-2000:]
        raise RuntimeError(f"{self.log.stem} did not start; {self.log} ends with:\n{ending}")

    def stop(self, patience_seconds: float = 5) -> None:
        for each in (signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(self.process.pid, each)
                self.process.wait(patience_seconds)

    def __enter__(self) -> "Service":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def refuse_taken(*ports: int) -> None:
    for port in ports:
        try:
            socket.create_server((LOOPBACK, port)).close()
        except OSError:
            raise RuntimeError(f"Port {port} is taken; stop what listens there.") from None


def aws_environment(port: int) -> dict[str, str]:
    """With new keys."""
    return {
        "AWS_ENDPOINT_URL": f"http://{LOOPBACK}:{port}",
        "AWS_ACCESS_KEY_ID": secrets.token_hex(10),
        "AWS_SECRET_ACCESS_KEY": secrets.token_hex(20),
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def s3_client(aws: Mapping[str, str]) -> Any:
    return boto3.client(
        "s3",
        endpoint_url=aws["AWS_ENDPOINT_URL"],
        aws_access_key_id=aws["AWS_ACCESS_KEY_ID"],
        aws_secret_access_key=aws["AWS_SECRET_ACCESS_KEY"],
        region_name=aws["AWS_DEFAULT_REGION"],
        config=Config(retries={"total_max_attempts": 1}),
    )


@contextmanager
def seaweedfs(folder: Path, aws: Mapping[str, str]) -> Iterator[None]:
    """S3 with one bucket. It takes the endpoint's port and the next three, and each plus 10000."""
    port = int(aws["AWS_ENDPOINT_URL"].rpartition(":")[2])
    ports = {part: port + n for n, part in enumerate(("s3", "master", "volume", "filer"))}
    refuse_taken(*ports.values(), *(each + 10000 for each in ports.values()))
    (data := folder / "s3").mkdir(parents=True, exist_ok=True)
    command = [
        *("weed", "server", "-s3", f"-dir={data}", f"-ip={LOOPBACK}"),
        *(f"-{part}.port={each}" for part, each in ports.items()),
        *("-s3.port.iceberg=0", "-master.telemetry=false", "-master.electionTimeout=1s"),
        *("-master.volumeSizeLimitMB=1000", "-volume.max=1000", "-volume.preStopSeconds=0"),
        "-volume.minFreeSpace=100MiB",
    ]
    client = s3_client(aws)

    def takes_a_file() -> None:
        if not client.list_buckets()["Buckets"]:
            client.create_bucket(Bucket=BUCKET)
        client.put_object(Bucket=BUCKET, Key="ready", Body=bytes(2**12))
        client.delete_object(Bucket=BUCKET, Key="ready")

    with Service(command, folder / "seaweedfs.log", aws) as service:
        service.wait_until(takes_a_file)
        yield


@contextmanager
def postgresql(folder: Path, port: int) -> Iterator[str]:
    """The URI of a new database."""
    import psycopg

    data, password = folder / "postgresql", secrets.token_hex(20)
    (password_file := folder / "postgresql.password").write_text(password)
    # It refuses to run as root.
    as_user = ["unshare", "--map-user=65534", "--map-group=65534"] if os.geteuid() == 0 else []
    options = [f"--pwfile={password_file}", "--auth=scram-sha-256", "--encoding=UTF8", "--no-sync"]
    subprocess.run(
        [*as_user, "initdb", data, "--username=mlflow", *options],
        check=True,
        stdout=subprocess.PIPE,
    )
    command = [*as_user, "postgres", "-D", data, "-F", "-k", "", "-h", LOOPBACK, "-p", port]
    address = f"//mlflow:{password}@{LOOPBACK}:{port}/postgres"
    with Service(command, folder / "postgresql.log") as service:
        service.wait_until(lambda: psycopg.connect(f"postgresql:{address}").close())
        yield f"postgresql+psycopg:{address}"


@contextmanager
def mlflow_server(
    folder: Path, port: int, database: str, aws: Mapping[str, str]
) -> Iterator[Callable[[], None]]:
    """It relays artifacts to the bucket. It starts slowly: call what is yielded to wait for it."""
    refuse_taken(port)
    command = [
        *(sys.executable, "-m", "mlflow", "server", "--host", LOOPBACK, "--port", port),
        *("--workers", 1, "--artifacts-destination", f"s3://{BUCKET}/mlflow"),
    ]
    environment = {
        **MLFLOW_ENVIRONMENT,
        **aws,
        "MLFLOW_BACKEND_STORE_URI": database,  # not an argument: `ps` shows those
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    health = f"http://{LOOPBACK}:{port}/health"
    with Service(command, folder / "mlflow.log", environment) as service:
        yield lambda: service.wait_until(lambda: urlopen(health, timeout=5).close())


def ray_environment(home: Path, token: Path) -> dict[str, str]:
    """For a node that has a token, a home of its own, and nothing to tell the outside."""
    home.mkdir(parents=True, exist_ok=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray asks which cloud it is on
    if not token.exists():
        token.write_text(secrets.token_hex(32))
    return {
        "HOME": str(home),
        "HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface")),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN_PATH": str(token),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": f"http://{LOOPBACK}:9",
    }
