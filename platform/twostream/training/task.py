"""One network to train, described without torch, and the files that training it leaves."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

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

    @property
    def phase(self) -> PhaseConfig:
        return self.config.phase(self.name)

    @property
    def inputs(self) -> dict[str, FrameInput]:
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

    def history(self) -> list[Epoch]:
        """The metrics of the epochs so far."""
        try:
            return self.history_file.read_json()
        except FileNotFoundError:
            return []
