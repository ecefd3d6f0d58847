"""The one retry loop, for requests to S3 and to MLflow."""

import logging
import random
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

log = logging.getLogger(__name__)

T = TypeVar("T")

_FIRST_PAUSE_SECONDS = 0.2
_LONGEST_PAUSE_SECONDS = 4


def retry(
    call: Callable[[], T],
    should_retry: Callable[[Exception, float], bool],
    warning: str,
    sleep: Callable[[float], object] = time.sleep,
) -> T:
    """Repeat a failing call for as long as `should_retry(error, failing_seconds)` holds.

    The seconds count from the first failure, so a slow call is retried like a quick one. The
    warning is logged once, if the failure lasts.
    """
    first_failure, pause = None, _FIRST_PAUSE_SECONDS
    while True:
        try:
            return call()
        except Exception as error:
            first_failure = first_failure or time.monotonic()
            if not should_retry(error, time.monotonic() - first_failure):
                raise
        if pause < _LONGEST_PAUSE_SECONDS <= 2 * pause:
            log.warning(warning)
        sleep(random.SystemRandom().uniform(0, pause))  # This leaves the caller's seed alone.
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """An error and those that led to it, since libraries wrap one another's errors."""
    while error:
        yield error
        error = error.__cause__ or error.__context__
