"""What `make cluster` runs."""

import re
import signal
import subprocess
import sys

import psutil
import pytest

from cluster.hosts import CHECKOUT, JOB_SECONDS, wait_for

pytestmark = pytest.mark.cluster


def test_it_takes_the_job_that_it_prints_stays_on_loopback_and_stops_cleanly(folder):
    from stack.services import Service

    before, log = set(psutil.pids()), folder / "stack.log"
    command = [sys.executable, "-m", "stack", folder / "stack"]
    environment = {"PYTHONPATH": str(CHECKOUT / "cluster"), "RAY_TMPDIR": str(folder)}
    with Service(command, log, environment) as stack:
        stack.wait_until(lambda: log.read_text().index("Ctrl-C"))
        lines = "\n".join(re.findall(r"^  (\. .*|ray job .*)$", log.read_text(), re.MULTILINE))
        # The other tests run whole pipelines.
        few = " data.generate.train_clips=2 data.generate.test_clips=1"
        job = subprocess.run(
            ["sh", "-c", lines.replace("jobs/run.py", "jobs/doctor.py") + few],
            cwd=CHECKOUT,
            capture_output=True,
            text=True,
            timeout=JOB_SECONDS,
        )
        assert job.returncode == 0, job.stdout + job.stderr
        assert "store   s3://twostream/store" in job.stdout and "nodes   2," in job.stdout

        started = set(psutil.pids()) - before
        listening = {
            each.laddr.ip
            for each in psutil.net_connections("tcp")
            if each.status == psutil.CONN_LISTEN and each.pid in started
        }
        assert listening and listening <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}

        stack.process.send_signal(signal.SIGINT)
        assert stack.process.wait(120) == 0, log.read_text()
        wait_for(lambda: not started & set(psutil.pids()), seconds=60)
