"""Batches, read ahead of the device."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Protocol

import cv2
import torch
from torch.utils.data import DataLoader, Dataset

from twostream.sampling.batches import Batch, BatchReader, Draw


class Reader(Protocol):
    def read(self, draws: Sequence[Draw]) -> Batch: ...


class _Batches(Dataset[Batch]):
    def __init__(self, reader: Reader, draws: Callable[[int], Sequence[Draw]]) -> None:
        self._reader, self._draws = reader, draws

    def __getitem__(self, number: int) -> Batch:
        return self._reader.read(self._draws(number))


def feed(
    reader: Reader,
    draws: Callable[[int], Sequence[Draw]],
    numbers: range,
    device: torch.device,
    cpus: int,
) -> Iterator[Batch]:
    """The batches with these numbers, in order."""
    cv2.setNumThreads(1)
    # On a CPU the same cores load and compute, so reading ahead would only make them contend.
    loaders = min(cpus - 1, len(numbers)) if device.type == "cuda" else 0
    if isinstance(reader, BatchReader) and not loaders:
        reader = replace(reader, threads=cpus)
    batches = _Batches(reader, draws)
    return iter(
        DataLoader(
            batches,
            batch_size=None,
            sampler=numbers,
            num_workers=loaders,
            pin_memory=device.type == "cuda",
            generator=torch.Generator(),  # or it would draw from the one that dropout uses
        )
    )
