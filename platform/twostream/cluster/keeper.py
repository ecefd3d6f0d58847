"""Runs a command until the driver is done or dead, then ends all that the command started.

    python keeper.py DRIVER_PID FOLDER COMMAND...

It leads a session of its own, which Ctrl-C does not reach, and deletes FOLDER as it leaves.
"""

import os
import select
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil


def main(driver: int, folder: str, command: list[str]) -> None:
    try:
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        # The parent is watched too, because a fork of the driver would keep the pipe open.
        while child.poll() is None and os.getppid() == driver:
            if select.select([sys.stdin], [], [], 0.5)[0]:
                break
    finally:
        while members := _others_in_session():
            for pid in members:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(0.01)
        shutil.rmtree(folder, ignore_errors=True)


def _others_in_session() -> list[int]:
    """Ray gives each worker a process group, and orphans lose their parent, but sessions last."""
    own, members = os.getpid(), []
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            is_member = pid != own and os.getsid(pid) == own
            if is_member and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                members.append(pid)
    return members


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    main(int(sys.argv[1]), sys.argv[2], sys.argv[3:])
