"""How far a long piece of work has come."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

log = logging.getLogger(__name__)

_REPORT_SECONDS = 5


class Update(Protocol):
    def __call__(self, done: float, note: str = "") -> None: ...


@contextmanager
def track(title: str, total: float) -> Iterator[Update]:
    """Gives a function to call, as often as is handy, with how much of the total is done."""
    reported_at = time.monotonic()

    def update(done: float, note: str = "") -> None:
        nonlocal reported_at
        if time.monotonic() - reported_at > _REPORT_SECONDS:
            reported_at = time.monotonic()
            log.info("%s: %.0f%% %s", title, 100 * done / total, note)

    yield update
