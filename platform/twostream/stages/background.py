"""A blocking Ray call on a thread, so that the driver can report on it meanwhile."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait

from twostream.stages.cluster import plain_errors


def while_running(call: Callable[[], object], every_seconds: float) -> Iterator[None]:
    """Yields now and then until the call ends, and raises what it raised.

    Leaving the loop early abandons the call, which does not hold up the process's exit.
    """
    outcome: Future[object] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    while wait([outcome], every_seconds).not_done:
        yield
    with plain_errors():
        outcome.result()
