"""Batches, read ahead of the device by loaders that last as long as the training."""

import gc
import pickle
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Protocol

import cv2
import numpy as np
import pyarrow as pa
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from twostream.datasets.sample import Sample
from twostream.sampling.batches import Batch, BatchReader, Draw
from twostream.sampling.config import Example

_FEWEST_BYTES_AHEAD = 16 * 2**20  # for each loader


class Reader(Protocol):
    def read(self, draws: Sequence[Draw]) -> Batch: ...


def feed(
    reader: Reader,
    draws: Callable[[int], Sequence[Draw]],
    numbers: range,
    device: torch.device,
    cpus: int,
    loaders: int | None = None,
) -> Generator[Batch, None, None]:
    """The batches with these numbers, in order. Closing it ends the loaders."""
    cv2.setNumThreads(1)
    if loaders is None:  # On a CPU the same cores load and compute, so loaders would contend.
        loaders = cpus - 1 if device.type == "cuda" else 0
    loaders = min(loaders, len(numbers))
    if not isinstance(reader, BatchReader):
        loaders = 0  # Windows of features are in memory, and need no decoding.
    elif loaders:
        reader = replace(
            reader, bytes_ahead=max(reader.bytes_ahead // loaders, _FEWEST_BYTES_AHEAD)
        )
        for clips in reader.datasets:
            clips.prepare_for_forks()
    else:
        reader = replace(reader, threads=cpus)
    loader = DataLoader(
        _Batches(reader, draws, numbers),
        batch_size=None,
        num_workers=loaders,
        multiprocessing_context="fork" if loaders else None,
        # Arrow's own allocator sets megabytes aside for each thread that reads a commit record.
        worker_init_fn=lambda _: pa.set_memory_pool(pa.system_memory_pool()),
        pin_memory=device.type == "cuda",
        generator=torch.Generator(),  # or it would draw from the one that dropout uses
    )
    gc.freeze()  # A loader's garbage collector would write to, and so copy, all that it inherits.
    try:
        batches = iter(loader)
    finally:
        gc.unfreeze()
    yield from batches


class _Batches(IterableDataset[Batch]):
    def __init__(
        self, reader: Reader, draws: Callable[[int], Sequence[Draw]], numbers: range
    ) -> None:
        self._reader, self._draws, self._numbers = reader, draws, numbers

    def __iter__(self) -> Iterator[Batch]:
        """Torch takes a batch from each loader in turn, so each knows all of its own."""
        loader, reader = get_worker_info(), self._reader
        numbers = self._numbers[loader.id :: loader.num_workers] if loader else self._numbers
        draws = map(self._draws, numbers)
        return reader.stream(draws) if isinstance(reader, BatchReader) else map(reader.read, draws)


class PackedExamples(Sequence[Example]):
    """Examples in one block of bytes, which forked loaders share.

    Reading a Python object changes its reference count, so each loader would come to copy a list.
    """

    def __init__(self, examples: Iterable[Example]) -> None:
        pickles = [pickle.dumps((tuple(sample), dataset)) for sample, dataset in examples]
        self._bytes, self._bounds = b"".join(pickles), np.cumsum([0, *map(len, pickles)])

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def __getitem__(self, number: int) -> Example:  # type: ignore[override]
        sample, dataset = pickle.loads(self._bytes[self._bounds[number] : self._bounds[number + 1]])
        return Example(Sample(*sample), dataset)
