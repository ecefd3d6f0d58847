"""One network to train, described without torch, and the files that training it leaves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from twostream.events.config import EventsConfig
from twostream.models.config import ModelConfig
from twostream.objectives import Objective
from twostream.sampling.clip import ClipSource
from twostream.sampling.config import Example, FrameInput
from twostream.storage import Location
from twostream.training.config import PhaseConfig, TrainConfig

Epoch = dict[str, float]
WeightFiles = Sequence[tuple[str, Location]]
"""Files of tensors, each with the prefix that its names take in the network."""

WEIGHTS_FILE = "weights.safetensors"


class TaskDataset(NamedTuple):
    """One of a task's datasets. Each has its own rows of the classifier."""

    clips: ClipSource
    objective: Objective
    classes: int


class Timelines(NamedTuple):
    """What a temporal network learns from: the steps of all recordings, one after another."""

    file: Location  # with "features" [steps,D] and "targets" [steps,classes]
    rows: Mapping[str, range]  # each recording's steps, by video id
    config: EventsConfig
    fold: int


@dataclass(frozen=True)
class Task:
    name: str  # "rgb", "flow" or "fused"
    folder: Location
    initial_weights: WeightFiles  # What they lack starts at random.
    model: ModelConfig
    config: TrainConfig
    seed: int
    datasets: Sequence[TaskDataset]  # The first is the recipe's own.
    train: Sequence[Example]
    validation: Sequence[Example]
    is_frozen: bool = False  # Only the head learns, from cached features.
    timelines: Timelines | None = None  # If set, the network is a temporal one.

    @property
    def title(self) -> str:
        return f"{self.name} temporal {self.timelines.fold + 1}" if self.timelines else self.name

    @property
    def phase_name(self) -> str:
        return "temporal" if self.timelines else self.name

    @property
    def phase(self) -> PhaseConfig:
        return self.config.phase(self.phase_name)

    @property
    def inputs(self) -> dict[str, FrameInput]:
        """The snippets that it sees. A temporal network sees none."""
        if self.timelines:
            return {}
        inputs = self.model.inputs
        return inputs if self.name == "fused" else {self.name: inputs[self.name]}

    @property
    def checkpoint(self) -> Location:
        return self.folder / "checkpoint.pt"

    @property
    def weights(self) -> Location:
        """The best epoch's. It is written last, so the task is done once it is there."""
        return self.folder / WEIGHTS_FILE

    @property
    def finished_weights(self) -> WeightFiles:
        """All of a stream's tensors, since a frozen one saves only its head."""
        return [*self.initial_weights, (f"{self.name}.", self.weights)]

    @property
    def history_file(self) -> Location:
        return self.folder / "history.json"

    @property
    def micro_batch_file(self) -> Location:
        """It holds the most samples to take at a time, once more have run out of memory."""
        return self.folder / "micro_batch.json"

    def history(self) -> list[Epoch]:
        """The metrics of the epochs so far."""
        try:
            return self.history_file.read_json()
        except FileNotFoundError:
            return []


def kept_epoch(history: Sequence[Epoch]) -> int:
    """The index of the epoch whose weights are saved: the last with the least validation loss."""
    return min(reversed(range(len(history))), key=lambda at: history[at].get("val/log_loss", 0))
