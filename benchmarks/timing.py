"""One way to time things, for us and for the peers."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")

TWOSTREAM = (sys.executable, "-m", "twostream")
_RUNS, _ENOUGH_SECONDS = 5, 0.5


def timed(work: Callable[[], Result]) -> tuple[Result, float]:
    """The result, and the least CPU time in milliseconds of up to five runs in half a second."""
    seconds: list[float] = []
    while len(seconds) < _RUNS and sum(seconds) < _ENOUGH_SECONDS:
        start = time.process_time()
        result = work()
        seconds.append(time.process_time() - start)
    return result, 1000 * min(seconds)


def command(*arguments: str) -> dict:
    """The result of a twostream command, run as users run it."""
    return json.loads(subprocess.check_output([*TWOSTREAM, *arguments, "--json"]))
