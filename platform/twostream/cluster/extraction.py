"""Extraction as a Ray Data job.

A Ray Data operator has one resource shape, so CPU and GPU workers are two operators. Their rows
hold no work. Each is a ticket, the right to fill one shard with pieces from a queue that all share.
"""

import logging
import math
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache, partial
from typing import Any

import cv2
import ray

from twostream.cluster import session
from twostream.cluster.devices import Gpus, gpus_to_use
from twostream.cluster.placement import extraction_demand
from twostream.cluster.ray_data import MAX_RETRIES, one_task_each, while_executing
from twostream.extraction.plan import Piece
from twostream.extraction.queue import PieceQueue, Status, Ticket
from twostream.extraction.worker import MAX_SHARD_BYTES, Extraction, fill_shard
from twostream.flow.config import FlowConfig
from twostream.flow.estimator import open_estimator
from twostream.progress import Update, track

log = logging.getLogger(__name__)

_SHARDS_A_WORKER = 8
_STORE_BYTES_PER_SOURCE_BYTE = 8  # a generous guess; too few tickets only cost another round
_MOST_TICKETS_A_CPU = 256  # in a round; Ray Data lays all of them out before it starts

_estimator = cache(open_estimator)


class Extractor:
    def __init__(self, extraction: Extraction, flow: FlowConfig | None, cpus_per_gpu: int) -> None:
        self._extraction, self._flow, self._cpus_per_gpu = extraction, flow, cpus_per_gpu
        # Beside the driver, so that losing a worker's node cannot take the queue with it.
        here = session.this_node()
        self._queue: Any = ray.remote(num_cpus=0, label_selector=here)(PieceQueue).remote()
        self._first_seen: tuple[float, Status] | None = None
        self.frames_done = 0

    def compute(self, pieces: list[Piece]) -> None:
        self._queue.add.remote(pieces)
        with track("extract", 1) as update:
            while (status := self._status()).pieces_waiting:
                self._round(status, update)

    def _round(self, status: Status, update: Update) -> None:
        """CPU tasks follow the cluster by themselves. A change in its GPUs ends the round."""
        gpus = self._gpu_count()
        cpus = max(session.total("CPU"), 1)
        shard_weight = min(
            status.weight_waiting / (_SHARDS_A_WORKER * cpus),
            MAX_SHARD_BYTES / _STORE_BYTES_PER_SOURCE_BYTE,
        )
        tickets = min(
            status.pieces_waiting,
            math.ceil(status.weight_waiting / max(shard_weight, 1)) or 1,
            math.ceil(_MOST_TICKETS_A_CPU * cpus),
        )
        last_ticket = tickets - 1 if gpus else None
        round_number = ray.get(self._queue.begin_round.remote(shard_weight, last_ticket))
        work = self._dataset(round_number, tickets)
        demand = extraction_demand(self._flow.device if self._flow else None, self._gpus())
        is_ending = False
        with closing(while_executing(work, demand)) as waits:
            for _ in waits:
                self._report(self._status(), update)
                if not is_ending and self._gpu_count() != gpus:
                    is_ending = True
                    ray.get(self._queue.end_round.remote())
                    log.info("extract: going on with %d GPUs", self._gpu_count())
                # Tickets for a GPU that is gone, or that another job holds, would wait for ever.
                if (is_ending or gpus) and self._is_over():
                    return

    def _is_over(self) -> bool:
        return ray.get(self._queue.is_round_over.remote(list(session.node_resources())))

    def _gpus(self) -> Gpus | None:
        flow = self._flow
        return gpus_to_use(flow.device, "flow.device", flow) if flow and flow.uses_gpu else None

    def _gpu_count(self) -> int:
        return gpus.count() if (gpus := self._gpus()) else 0

    def _dataset(self, round_number: int, tickets: int) -> ray.data.Dataset:
        arguments = (self._extraction, self._queue, round_number)
        flow = self._flow
        rows = [{"id": number} for number in range(tickets)]
        branches = []
        if flow and (gpus := self._gpus()):
            on_gpu = flow.model_copy(update={"device": "cuda"})
            shares = [node.get("CPU", 0) // node["GPU"] for node in gpus.nodes()]
            # A node that is yet to come may have few cores. Its arrival begins another round.
            cpus = min(self._cpus_per_gpu, min(shares, default=1))
            branches.append(
                one_task_each(rows).map(
                    _GpuWorker,
                    fn_constructor_args=(*arguments, on_gpu, max(int(cpus), 1)),
                    compute=ray.data.ActorPoolStrategy(
                        size=max(gpus.count(), 1), max_tasks_in_flight_per_actor=1
                    ),
                    num_cpus=cpus,
                    num_gpus=1,
                    label_selector=gpus.label_selector(),
                )
            )
        if not (flow and flow.device == "cuda"):
            on_cpu = flow and flow.model_copy(update={"device": "cpu"})
            branches.append(
                one_task_each(rows).map(
                    lambda row: _cpu_worker(row, *arguments, on_cpu), max_retries=MAX_RETRIES
                )
            )
        return branches[0].union(*branches[1:]) if branches[1:] else branches[0]

    def _status(self) -> Status:
        status = ray.get(self._queue.status.remote())
        self.frames_done = status.frames_done
        if status.frames_done and not self._first_seen:  # the rate leaves start-up out
            self._first_seen = time.monotonic(), status
        return status

    def _report(self, now: Status, update: Update) -> None:
        if not self._first_seen or now.weight_done <= self._first_seen[1].weight_done:
            return
        since, then = self._first_seen
        rate = (now.frames_done - then.frames_done) / (time.monotonic() - since)
        share = now.weight_done / (now.weight_done + now.weight_waiting + now.weight_in_hand)
        update(share, f"{rate:.0f} {'pairs' if self._flow else 'frames'}/s")


class _QueueSupply:
    def __init__(self, queue: Any, ticket: Ticket) -> None:
        self._queue, self._ticket = queue, ticket

    def next(self, frames_done: int, full: bool) -> Piece | None:
        return ray.get(self._queue.next.remote(self._ticket, frames_done, full))

    def add(self, pieces: list[Piece]) -> None:
        ray.get(self._queue.split.remote(self._ticket, pieces))


def _use_ticket(
    extraction: Extraction, queue: Any, ticket: Ticket, flow: FlowConfig | None
) -> None:
    cv2.setNumThreads(1)
    if ray.get(queue.open.remote(ticket, ray.get_runtime_context().get_node_id())):
        fill_shard(extraction, _QueueSupply(queue, ticket), _estimator(flow) if flow else None)
        ray.get(queue.close.remote(ticket))


def _cpu_worker(
    row: dict, extraction: Extraction, queue: Any, round_number: int, flow: FlowConfig | None
) -> dict:
    _use_ticket(extraction, queue, Ticket(round_number, row["id"]), flow)
    return row


class _GpuWorker:
    """Several threads decode and encode, and share the GPU for flow."""

    def __init__(
        self, extraction: Extraction, queue: Any, round_number: int, flow: FlowConfig, threads: int
    ) -> None:
        self._use = partial(_use_ticket, extraction, queue, flow=flow)
        self._round, self._flow, self._threads = round_number, flow, range(1, threads + 1)

    def __call__(self, row: dict) -> dict:
        _estimator(self._flow)  # once, before the threads race to make it
        tickets = [Ticket(self._round, row["id"], thread) for thread in self._threads]
        with ThreadPoolExecutor(len(tickets)) as pool:
            list(pool.map(self._use, tickets))
        return row
