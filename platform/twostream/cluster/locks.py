"""A lock that holds across the cluster, and that is freed if its holder dies."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import ray

_RETRY_SECONDS = 0.5


@ray.remote(num_cpus=0)
class _Holder:
    """Ray lets only one living actor have a name, and ends an actor with its owner."""


@contextmanager
def exclusive(name: str) -> Iterator[None]:
    while True:
        try:
            holder = _Holder.options(name=name, namespace="twostream").remote()  # type: ignore[attr-defined]
            break
        except ValueError:
            time.sleep(_RETRY_SECONDS)
    try:
        yield
    finally:
        ray.kill(holder)
