"""A function that lives in a child process, so that its crash costs only one call."""

import os
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any

from twostream.cluster.process_state import collect_garbage_less_often
from twostream.errors import InputError, JobError


class ChildDiedError(Exception):
    pass


class Child:
    def __init__(self, load: Callable[[], Callable[[Any], Any]]) -> None:
        """The child calls `load` once for the function. A dead child is replaced when needed."""
        self._load = load
        self._process: subprocess.Popen[bytes] | None = None

    def __call__(self, argument: object) -> Any:
        if not self._process:
            self._start()
        return self._ask(argument)

    def close(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            process.wait()
            self._pipe.close()

    def _start(self) -> None:
        # Not `multiprocessing`, which would import the parent's main module again.
        self._pipe, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=2,  # Standard output is for the command's result alone.
            )
        try:
            self._ask(self._load)
        except ChildDiedError:
            raise JobError("A worker died while loading the model; it may lack memory.") from None

    def _ask(self, message: object) -> Any:
        try:
            try:
                self._pipe.send(message)
                result, error = self._pipe.recv()
            except (EOFError, OSError):
                raise ChildDiedError from None
            if error:
                raise error
        except BaseException:
            self.close()  # After an interruption, its reply would be taken for the next call's.
            raise
        return result


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    collect_garbage_less_often()
    load = pipe.recv()
    try:
        function = load()
        pipe.send((None, None))
        while True:
            pipe.send((function(pipe.recv()), None))
    except (InputError, JobError, OSError) as error:
        pipe.send((None, error))
    except Exception:
        pipe.send((None, RuntimeError(traceback.format_exc())))


if __name__ == "__main__":
    with suppress(EOFError, OSError):  # The parent is gone.
        _serve(Connection(int(sys.argv[1])))
