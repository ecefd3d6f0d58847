"""Everything that a killed run needs to go on exactly as it would have."""

import io
import math
from dataclasses import dataclass, field

import torch

from twostream.models.tensor_files import Weights
from twostream.storage import Location
from twostream.training.learner import Learner
from twostream.training.task import Epoch


@dataclass
class Progress:
    step: int = 0
    sums: torch.Tensor = field(default_factory=lambda: torch.zeros(2))  # this epoch's loss, hits
    history: list[Epoch] = field(default_factory=list)
    best_loss: float = math.inf
    best_weights: Weights = field(default_factory=dict)


def save_checkpoint(file: Location, learner: Learner, progress: Progress) -> None:
    """One file, replaced atomically, so a kill leaves the earlier checkpoint whole."""
    state = {
        "network": learner.network.state_dict(),
        "optimiser": learner.optimiser.state_dict(),
        "scaler": learner.scaler.state_dict(),
        "progress": vars(progress),
    }
    with file.writing() as path, path.open("wb") as stream:
        torch.save(state, stream)


def resume(file: Location, learner: Learner) -> Progress:
    """From the checkpoint if there is one, and otherwise from the start."""
    if not file.is_file():
        return Progress()
    state = torch.load(io.BytesIO(file.read_bytes()), map_location="cpu", weights_only=True)
    learner.network.load_state_dict(state["network"])
    learner.optimiser.load_state_dict(state["optimiser"])
    learner.scaler.load_state_dict(state["scaler"])
    return Progress(**state["progress"])
