"""A Ray Data job whose rows are units of work, and which the driver can watch and stop."""

import ctypes
import threading
import warnings
from collections.abc import Callable, Generator
from concurrent.futures import Future, wait
from typing import Any

import ray.data

from twostream.cluster import session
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
    dataset: ray.data.Dataset, demand: Demand, on_row: Callable[[], None] = lambda: None
) -> Generator[None, None, None]:
    """Yields every second until all rows are done. Closing it early stops the rest."""
    outcome: Future[None] = Future()

    def consume() -> None:
        try:
            for _ in dataset.iter_internal_ref_bundles():
                on_row()
            outcome.set_result(None)
        except BaseException as error:
            outcome.set_exception(error)

    consumer = threading.Thread(target=consume, daemon=True)
    consumer.start()
    try:
        yield from while_waiting(lambda seconds: bool(wait([outcome], seconds).done), demand)
    finally:
        if not outcome.done():
            # Ray Data has no call that stops a job, but stops one whose consumer is interrupted.
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(consumer.ident or 0), ctypes.py_object(SystemExit)
            )
            consumer.join(10)
    with session.plain_errors():
        outcome.result()
