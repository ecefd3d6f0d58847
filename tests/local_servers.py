"""Servers on loopback that last for one block."""

import os
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import requests


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def serving(command, ready_url, environment=None):
    """Yields what the server had printed by the time it answered."""
    with tempfile.NamedTemporaryFile("a+") as output:
        server = subprocess.Popen(
            list(map(str, command)),
            env=environment,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            for _ in range(400):
                assert server.poll() is None, Path(output.name).read_text()
                with suppress(requests.RequestException):
                    if requests.get(ready_url, timeout=2).ok:
                        break
                time.sleep(0.3)
            yield Path(output.name).read_text()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
            server.wait()
