"""A Ray Data job whose rows are units of work, and which the driver can watch and stop."""

import warnings
from collections.abc import Callable, Generator
from typing import Any

import ray.data

from twostream.cluster import session
from twostream.cluster.background import BackgroundCall
from twostream.cluster.placement import Demand
from twostream.cluster.waiting import while_waiting

MAX_RETRIES = 10  # Ray Data would retry a task that kills its worker for ever


def one_task_each(rows: list[dict[str, Any]]) -> ray.data.Dataset:
    session.quiet("ray.data")
    # A limit on retries has no named parameter yet.
    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
    # Not `range`, whose read tasks would be an operator too, and have cores reserved for them.
    dataset = ray.data.from_items(rows, override_num_blocks=len(rows))
    context = dataset.context  # its own copy, so the caller's is untouched
    context.raise_original_map_exception = True
    context.enable_progress_bars = False
    return dataset


def while_executing(
    dataset: ray.data.Dataset, demand: Demand, on_row: Callable[[dict], None] | None = None
) -> Generator[None, None, None]:
    """Yields every second until all rows are done. Closing it early stops the rest."""

    def consume() -> None:
        # Not `iter_rows`, which holds each row back until it has fetched the next.
        for bundle in dataset.iter_internal_ref_bundles():
            if on_row:
                for block in ray.get(list(bundle.block_refs)):
                    for row in block.to_pylist():
                        on_row(row)

    consumer = BackgroundCall(consume)
    try:
        yield from while_waiting(consumer.ends_within, demand)
    finally:
        # Ray Data has no call that stops a job, but stops one whose consumer is interrupted.
        consumer.interrupt()
    with session.plain_errors():
        consumer.outcome.result()
