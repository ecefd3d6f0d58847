"""A blocking Ray call on a thread, so that the driver can report on it meanwhile."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait

from twostream.errors import JobError
from twostream.stages.cluster import plain_errors
from twostream.stages.placement import Demand

log = logging.getLogger(__name__)

NODE_WAIT_MINUTES = 15  # a new GPU machine can take ten to boot and pull its image


def while_running(call: Callable[[], object], demand: Demand) -> Iterator[None]:
    """Yields every second until the call ends, and raises what it raised.

    Ray would wait for ever for nodes that meet the call's demand; this gives up. Leaving the loop
    early abandons the call, which does not hold up the process's exit.
    """
    outcome: Future[object] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    short_since = None
    while wait([outcome], timeout=1).not_done:
        if demand.is_met():
            short_since = None
        elif short_since is None:
            short_since = time.monotonic()
            log.warning("%s; waiting %d minutes for nodes.", demand.shortfall(), NODE_WAIT_MINUTES)
        elif time.monotonic() - short_since > 60 * NODE_WAIT_MINUTES:
            raise JobError(
                f"{demand.shortfall()}, and no node came in {NODE_WAIT_MINUTES} minutes; "
                "add nodes, raise the autoscaler's limits, or ask for less."
            )
        yield
    with plain_errors():
        outcome.result()
