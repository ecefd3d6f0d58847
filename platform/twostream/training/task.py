"""One network to train, described without torch, and the files that training it leaves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from twostream.models.config import ModelConfig
from twostream.sampling.config import Example, FrameInput
from twostream.storage import Location
from twostream.store.layers import Layer, Source
from twostream.training.config import PhaseConfig, TrainConfig

Epoch = dict[str, float]


@dataclass(frozen=True)
class Task:
    name: str  # "rgb", "flow" or "fused"
    folder: Location
    initial_weights: Location
    model: ModelConfig
    config: TrainConfig
    seed: int
    stores: Sequence[Location]
    layers: Mapping[Source, Layer]
    class_counts: Sequence[int]  # of each store; labels run on from one store's to the next
    train: Sequence[Example]
    validation: Sequence[Example]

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
        return self.folder / "weights.safetensors"

    @property
    def history_file(self) -> Location:
        return self.folder / "history.json"

    def history(self) -> list[Epoch]:
        """The metrics of the epochs so far."""
        try:
            return self.history_file.read_json()
        except FileNotFoundError:
            return []
