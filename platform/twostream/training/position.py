"""How far a training is, in a small file, so that the driver sees a long epoch advance."""

import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

from twostream.training.task import Task

_FILE = "position.json"
_WRITE_SECONDS = 5


@contextmanager
def position_writer(task: Task, steps: int) -> Iterator[Callable[[int], None]]:
    """Gives the function to call after each step. It neither waits for a write nor fails by one."""
    file, written_at = task.folder / _FILE, -math.inf
    with ThreadPoolExecutor(1, "position") as thread:
        writing: Future[None] | None = None

        def tell(step: int) -> None:
            nonlocal written_at, writing
            is_due = time.monotonic() - written_at >= _WRITE_SECONDS
            if step == steps:
                thread.submit(file.delete)
            elif is_due and (writing is None or writing.done()):
                written_at, writing = time.monotonic(), thread.submit(file.write_json, step / steps)

        yield tell


def read_position(task: Task) -> float:
    """The share of the steps that are done, or 0 if it has not been told."""
    try:
        return (task.folder / _FILE).read_json()
    except FileNotFoundError:
        return 0
