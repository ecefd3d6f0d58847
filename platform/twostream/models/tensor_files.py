"""Named tensors in safetensors files, wherever they are stored."""

from collections.abc import Mapping, Sequence

import safetensors.torch
from torch import Tensor

from twostream.storage import Location

Weights = dict[str, Tensor]


def read_weights(file: Location) -> Weights:
    """The file is mapped, so only the tensors that are used are read."""
    with file.cached().local_copy() as path:
        return safetensors.torch.load_file(path)


def merge_weights(files: Sequence[tuple[str, Location]]) -> Weights:
    """The tensors of several files, each file's under a prefix of its own."""
    return {p + name: each for p, file in files for name, each in read_weights(file).items()}


def under(prefix: str, weights: Mapping[str, Tensor]) -> Weights:
    """The tensors whose names begin with the prefix, without it."""
    return {k.removeprefix(prefix): v for k, v in weights.items() if k.startswith(prefix)}


def write_weights(file: Location, weights: Mapping[str, Tensor]) -> None:
    file.write_bytes(safetensors.torch.save({k: v.contiguous() for k, v in weights.items()}))
