"""Turns a hung decoder into a dead worker, which the job already knows how to survive."""

import faulthandler
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_lock = threading.Lock()
_waiting: list[float] = []  # the patience of each thread that is in the decoder
_nowhere = os.open(os.devnull, os.O_WRONLY)


@contextmanager
def exit_if_stalled(seconds: float) -> Iterator[None]:
    """End the process if the block, and every other thread's, makes no progress in time."""
    with _lock:
        _waiting.append(seconds)
        _reset_timer()
    try:
        yield
    finally:
        with _lock:
            _waiting.remove(seconds)
            _reset_timer()


def _reset_timer() -> None:
    # faulthandler's timer is a C thread, so it fires even if the decoder holds the GIL.
    if _waiting:
        faulthandler.dump_traceback_later(max(_waiting), exit=True, file=_nowhere)
    else:
        faulthandler.cancel_dump_traceback_later()
