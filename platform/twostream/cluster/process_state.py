"""The settings of the caller's process that a session changes, and puts back."""

import faulthandler
import gc
import logging
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from types import FrameType

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def restored() -> Iterator[None]:
    """Undo what Ray does to the process as it is imported and initialised."""
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        stack.callback(_set_environment, dict(os.environ))
        stack.callback(setattr, sys, "excepthook", sys.excepthook)
        stack.callback(logging.setLogRecordFactory, logging.getLogRecordFactory())
        for name in ("", "ray", "ray.data", "ray.train", "ray.tune"):
            logger = logging.getLogger(name)
            if not name or name in sys.modules:  # else its import is yet to set it up
                stack.callback(setattr, logger, "handlers", list(logger.handlers))
                stack.callback(setattr, logger, "propagate", logger.propagate)
            stack.callback(logger.setLevel, logger.level)
        if not faulthandler.is_enabled():
            stack.callback(faulthandler.disable)
        yield


def collect_garbage_less_often() -> None:
    """For a process of our own. At Python's default, collecting slows torch's import by a fifth."""
    gc.set_threshold(100_000)


def _set_environment(wanted: Mapping[str, str]) -> None:
    for name in os.environ.keys() - wanted.keys():
        del os.environ[name]
    os.environ.update(wanted)


@contextmanager
def sigterm_as_ctrl_c() -> Iterator[None]:
    """Unless the caller has made its own arrangements for SIGTERM."""

    def interrupt(_: int, frame: FrameType | None) -> None:
        handler = signal.getsignal(signal.SIGINT)
        (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, frame)

    is_unhandled = signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    with _handling([signal.SIGTERM] if is_unhandled else [], interrupt):
        yield


def reclaim_sigterm() -> None:
    """Displace the native handler with which Ray prints a crash dump. Python does not see it."""
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGTERM) or signal.SIG_DFL)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold a first Ctrl-C back until the block ends, since Ray cannot be left half set up."""
    held: list[int] = []

    def hold(number: int, _: FrameType | None) -> None:
        if held:
            raise KeyboardInterrupt
        held.append(number)

    try:
        with _handling(list(_STOP_SIGNALS), hold):
            yield
    finally:
        if held:
            signal.raise_signal(held[0])


@contextmanager
def _handling(
    numbers: list[signal.Signals], handler: Callable[[int, FrameType | None], None]
) -> Iterator[None]:
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in numbers:
                previous = signal.signal(number, handler)
                stack.callback(signal.signal, number, previous or signal.SIG_DFL)
        yield
