"""Deals batches out to CPU and GPU workers, so that each takes work as fast as it can."""

from collections import deque
from collections.abc import Iterable


class Dealer:
    def __init__(self, batches: Iterable[dict]) -> None:
        """Each batch has a "number"."""
        self._waiting = deque(batches)
        self._on_cpus: dict[int, dict] = {}
        self._dealt: dict[tuple[str, int], dict | None] = {}

    def deal(self, device: str, ticket: int) -> dict | None:
        """The task of a lost worker comes back with the same ticket, and gets the same batch."""
        if (device, ticket) not in self._dealt:
            self._dealt[device, ticket] = self._next(device)
        return self._dealt[device, ticket]

    def finish(self, number: int) -> None:
        self._on_cpus.pop(number, None)

    def _next(self, device: str) -> dict | None:
        if self._waiting:
            batch = self._waiting.popleft()
            if device == "cpu":
                self._on_cpus[batch["number"]] = batch
            return batch
        # A core may need minutes for what takes a GPU seconds, so the job must not wait for it.
        return self._on_cpus.popitem()[1] if device == "cuda" and self._on_cpus else None
