"""Fixtures for tests that run commands. Importing this needs neither Ray nor PyAV."""

import json
import os
from dataclasses import dataclass

import pytest

# No test may reach beyond this machine, whatever the shell that runs it is set up for.
for name in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI", "AWS_PROFILE"):
    os.environ.pop(name, None)
os.environ |= {
    "AWS_EC2_METADATA_DISABLED": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


@dataclass
class Ended:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        assert self.status == 0, self.stderr
        return json.loads(self.stdout)


@pytest.fixture(scope="session", autouse=True)
def _one_ray():
    """Sessions nest, so the first test that needs Ray starts it for all the others."""
    from twostream.cluster import session

    with session.session():
        yield


@pytest.fixture(scope="session")
def twostream():
    """Runs a command in this process."""
    import io
    from contextlib import redirect_stderr, redirect_stdout

    from twostream.cli import main

    def run(*arguments):
        with redirect_stdout(io.StringIO()) as stdout, redirect_stderr(io.StringIO()) as stderr:
            status = main([str(argument) for argument in arguments])
        return Ended(status, stdout.getvalue(), stderr.getvalue())

    return run


@pytest.fixture(scope="session", autouse=True)
def _away_from_the_checkout(tmp_path_factory):
    """Default stores, outputs and caches land in a temporary folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("work"))
        yield
