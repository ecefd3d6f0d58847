"""Check and time all that uses a GPU, and write the GPU tables of docs/performance.md.

    python -m benchmarks.gpu_check [CHECK ...] [--rehearse]

It goes on after a failure, and exits with status 1 if there was one. A missed goal is no failure.
"""

import argparse
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import psutil

from benchmarks.gpu_check import backbones, flow, speed
from benchmarks.gpu_check.clips import make_store
from benchmarks.gpu_check.setting import FULL, REHEARSAL, Setting, device_name
from benchmarks.page import PAGE, machine, publish, table

Rows = list[list[str]]

_SECONDS_IN_ALL = 450
# Each with the most seconds that it may take, and its section of the page.
_CHECKS: dict[str, tuple[Callable[[Setting, Path], Rows], int, str]] = {
    "flow": (flow.check, 150, "flow-gpu"),
    "speed": (speed.check, 150, "training-gpu"),
    **{kind: (partial(backbones.check, kind), 60, "backbones-gpu") for kind in backbones.KINDS},
    "events": (backbones.check_events, 60, "backbones-gpu"),
}
_HEADERS = {
    "flow-gpu": flow.HEADER,
    "training-gpu": speed.HEADER,
    "backbones-gpu": backbones.HEADER,
}


class Runner:
    """Calls go to another process. A failure can leave CUDA unusable there, so it gets replaced."""

    def __init__(self, is_timed: bool) -> None:
        self.failures: dict[str, str] = {}
        self._deadline = time.monotonic() + _SECONDS_IN_ALL if is_timed else None
        self._pool: ProcessPoolExecutor | None = None

    def run(self, name: str, seconds: float, call: Callable[..., Any], *arguments: Any) -> Any:
        """None if it fails."""
        began = time.monotonic()
        limit = self._deadline and max(min(seconds, self._deadline - began), 0)
        self._pool = self._pool or ProcessPoolExecutor(1, get_context("spawn"))
        try:
            result = self._pool.submit(call, *arguments).result(limit)
        except Exception as error:
            traceback.print_exc()
            self.failures[name] = f"{type(error).__name__}: {error}".partition("\n")[0]
            self.close()
            result = None
        outcome = "FAILED" if name in self.failures else "passed"
        print(f"{name}: {outcome} in {time.monotonic() - began:.0f} s", flush=True)
        return result

    def close(self) -> None:
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if "resource_tracker" not in " ".join(process.cmdline()):
                    process.kill()
        if self._pool:
            self._pool.shutdown()
        self._pool = None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checks", nargs="*", help=f"of {', '.join(_CHECKS)}; by default all")
    parser.add_argument("--rehearse", action="store_true", help="at a tiny size, on the CPU")
    parser.add_argument("--page", type=Path, help="write the tables into this copy of the page")
    arguments = parser.parse_args()
    if unknown := set(arguments.checks) - _CHECKS.keys():
        parser.error(f"there is no check {min(unknown)!r}")
    if arguments.rehearse and not arguments.page:
        parser.error("a rehearsal needs --page, since its figures are not those of a GPU")
    setting, names = REHEARSAL if arguments.rehearse else FULL, arguments.checks or list(_CHECKS)

    os.environ |= {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
    runner, sections = Runner(is_timed=not arguments.rehearse), dict[str, Rows]()
    with tempfile.TemporaryDirectory() as scratch:
        try:
            if not (device := runner.run("device", 60, device_name, setting.device)):
                sys.exit(f"No GPU works here. {runner.failures['device']}")
            is_stored = False
            for name in names:
                check, seconds, section = _CHECKS[name]
                if name != "flow" and not is_stored:
                    runner.run("store", 90, make_store, setting, Path(scratch))
                    is_stored = True
                rows = runner.run(name, seconds, check, setting, Path(scratch))
                failed = [name, "**failed**", *[""] * (len(_HEADERS[section]) - 2)]
                sections.setdefault(section, []).extend(rows or [failed])
        finally:
            runner.close()

    host = f"{device}, in a host with {machine('torch', 'timm', 'numba')}"
    for section, rows in sections.items():
        publish(section, table(_HEADERS[section], rows), host, page=arguments.page or PAGE)
    for name, failure in runner.failures.items():
        print(f"FAILED {name}: {failure}")
    return 1 if runner.failures else 0


if __name__ == "__main__":
    sys.exit(main())
