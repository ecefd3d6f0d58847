"""Named tensors in safetensors files, wherever they are stored."""

import safetensors.torch
from torch import Tensor

from twostream.storage import Location

Weights = dict[str, Tensor]


def read_weights(file: Location) -> Weights:
    return safetensors.torch.load(file.read_bytes())


def write_weights(file: Location, weights: Weights) -> None:
    file.write_bytes(safetensors.torch.save({k: v.contiguous() for k, v in weights.items()}))
