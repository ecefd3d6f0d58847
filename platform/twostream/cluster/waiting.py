"""Waiting for work on Ray in short steps, so that the driver can report on it meanwhile."""

import logging
import time
from collections.abc import Callable, Iterator

from twostream.cluster.placement import Demand
from twostream.errors import JobError

log = logging.getLogger(__name__)

NODE_WAIT_MINUTES = 15  # a new GPU machine can take ten to boot and pull its image


def while_waiting(ends_within: Callable[[float], bool], demand: Demand) -> Iterator[None]:
    """Yields every second until the work ends, and returns as soon as it does.

    Ray would wait for ever for nodes that meet the work's demand; this gives up.
    """
    short_since = None
    while not ends_within(1):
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
