"""A blocking call on a thread that does not hold up the process's exit."""

import ctypes
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait


class BackgroundCall:
    def __init__(self, call: Callable[[], object]) -> None:
        self.outcome: Future[object] = Future()
        self._thread = threading.Thread(target=self._run, args=[call], daemon=True)
        self._thread.start()

    def ends_within(self, seconds: float) -> bool:
        return bool(wait([self.outcome], seconds).done)

    def interrupt(self) -> None:
        """Raise SystemExit in the call, as soon as it runs Python code."""
        if not self.outcome.done():
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(self._thread.ident or 0), ctypes.py_object(SystemExit)
            )
            self._thread.join(10)

    def _run(self, call: Callable[[], object]) -> None:
        try:
            self.outcome.set_result(call())
        except BaseException as error:
            self.outcome.set_exception(error)
