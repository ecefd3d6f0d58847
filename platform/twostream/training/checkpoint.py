"""Everything that a killed run needs to go on exactly as it would have."""

import copy
import io
import math
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, Self

import torch

from twostream.models.tensor_files import Weights
from twostream.storage import Location
from twostream.training.learner import Learner
from twostream.training.task import Epoch, Task


@dataclass
class Progress:
    step: int = 0
    sums: torch.Tensor = field(default_factory=lambda: torch.zeros(2))  # this epoch's loss, hits
    history: list[Epoch] = field(default_factory=list)
    best_loss: float = math.inf
    best_weights: Weights = field(default_factory=dict)


class ProgressWriter:
    """Writes a task's history and checkpoint on another thread, so that no worker waits for them.

    Leaving its context waits for all that it was given. A failed write is raised then, if an
    earlier call has not raised it.
    """

    def __init__(self, task: Task) -> None:
        self._task, self._thread = task, ThreadPoolExecutor(1, "checkpoint")
        self._history: Future[None] = self._thread.submit(lambda: None)
        self._checkpoint: Future[float] = self._thread.submit(time.monotonic)  # when it ended

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self._thread.shutdown()
        if kind is None:
            self._history.result()
            self._checkpoint.result()

    def save_history(self, progress: Progress) -> None:
        if self._history.done():  # Otherwise this one, which has all of it, makes up for a failure.
            self._history.result()
        write, history = self._task.history_file.write_json, list(progress.history)
        self._history = self._thread.submit(write, history)

    def checkpoint_if_due(self, learner: Learner, progress: Progress) -> None:
        """The interval counts from the end of the last write, so only one of 0 ever waits."""
        idle = time.monotonic() - self._checkpoint.result() if self._checkpoint.done() else 0
        if idle < self._task.config.checkpoint_seconds:
            return
        self._checkpoint.result()
        state = {
            "network": learner.network.state_dict(),
            "optimiser": learner.optimiser.state_dict(),
            "scaler": learner.scaler.state_dict(),
            "progress": vars(progress) | {"best_weights": None},
        }
        state = _snapshot(state)
        state["progress"]["best_weights"] = progress.best_weights  # These never change in place.
        self._checkpoint = self._thread.submit(_save, self._task.checkpoint, state)


def _snapshot(state: Any) -> Any:
    if isinstance(state, torch.Tensor):
        return state.to("cpu", copy=True)
    if isinstance(state, dict):
        same_kind = copy.copy(state)  # A state dict has its modules' versions as an attribute.
        same_kind.update({key: _snapshot(value) for key, value in state.items()})
        return same_kind
    return list(map(_snapshot, state)) if isinstance(state, list) else state


def _save(file: Location, state: dict) -> float:
    """One file, replaced atomically, so a kill leaves the earlier checkpoint whole."""
    with file.writing() as path, path.open("wb") as stream:
        torch.save(state, stream)
    return time.monotonic()


def resume(file: Location, learner: Learner) -> Progress:
    """From the checkpoint if there is one, and otherwise from the start."""
    if not file.is_file():
        return Progress()
    state = torch.load(io.BytesIO(file.read_bytes()), map_location="cpu", weights_only=True)
    learner.network.load_state_dict(state["network"])
    learner.optimiser.load_state_dict(state["optimiser"])
    learner.scaler.load_state_dict(state["scaler"])
    return Progress(**state["progress"])
