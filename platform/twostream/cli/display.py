"""What a command shows on stderr while it works: its log, and bars or lines for its progress."""

import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import TextIO

from twostream import progress
from twostream.cli.command import printable

_SILENT_SECONDS = 15


@contextmanager
def display() -> Iterator[None]:
    """Whatever libraries print goes to stderr too, so that stdout holds only the result."""
    log, shown = logging.getLogger("twostream"), _Display(sys.stderr)
    with ExitStack() as undo:
        undo.callback(log.setLevel, log.level)
        undo.callback(setattr, log, "propagate", log.propagate)
        undo.callback(log.removeHandler, shown)
        log.setLevel(logging.INFO)
        log.propagate = False
        log.addHandler(shown)
        undo.enter_context(redirect_stdout(sys.stderr))
        undo.enter_context(progress.reported_by(shown))
        undo.callback(shown.stop)
        yield


class _Display(logging.Handler, progress.Reporter):
    """A terminal gets bars while work is under way. A log gets a line whenever it falls silent."""

    def __init__(self, stream: TextIO) -> None:
        logging.Handler.__init__(self)
        progress.Reporter.__init__(self)
        self.setFormatter(logging.Formatter("%(asctime)s  %(message)s", "%H:%M:%S"))
        self._stream, self._wrote_at = stream, time.monotonic()
        self._bars: ExitStack | None = None
        self._changing, self._stopped = threading.Lock(), threading.Event()
        self._ticker = threading.Thread(target=self._break_silences, name="progress", daemon=True)
        self._ticker.start()

    def emit(self, record: logging.LogRecord) -> None:
        # While there are bars, `sys.stderr` prints above them.
        stream = sys.stderr if self._bars else self._stream
        try:
            stream.write(f"{printable(self.format(record))}\n")
            stream.flush()
        except OSError:  # A closed pipe is no reason to stop a job.
            self.handleError(record)
        self._wrote_at = time.monotonic()

    def changed(self) -> None:
        is_working = self.meters or (self.plan and self.plan.announced is not None)
        with self._changing:
            if is_working and not self._bars and self._stream.isatty():
                from twostream.cli.bars import draw_bars

                self._bars = draw_bars(self._stream, self)
            elif self._bars and not is_working:
                self._bars.close()
                self._bars = None

    def advanced(self, meter: progress.Meter) -> None:
        if not self._bars:
            super().advanced(meter)

    def stop(self) -> None:
        self._stopped.set()
        self._ticker.join()
        if self._bars:
            self._bars.close()

    def _break_silences(self) -> None:
        while not self._stopped.wait(_SILENT_SECONDS / 5):
            if self._bars or time.monotonic() - self._wrote_at < _SILENT_SECONDS:
                continue
            if meters := self.meters[-1:]:
                progress.log.info("%s", *meters)
            elif plan := self.plan:
                stage = plan.stages[plan.at] if plan.stages else "job"
                so_far = progress.clock(time.monotonic() - plan.began)
                progress.log.info("%s: still working, %s into the job", stage, so_far)
