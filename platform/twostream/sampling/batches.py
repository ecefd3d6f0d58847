"""What each worker reads: a pure function of the seed, the epoch and the position."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, tee
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from twostream.objectives import targets_of
from twostream.sampling.clip import Clip, ClipSource, rows_needed
from twostream.sampling.config import AugmentConfig, Example, FrameInput
from twostream.sampling.read_ahead import BYTES_AHEAD, Wanted, read_ahead
from twostream.sampling.snippets import Snippets
from twostream.sampling.views import View, random_views


class Draw(NamedTuple):
    example: Example
    views: Sequence[View]


class Batch(NamedTuple):
    inputs: Mapping[str, Any]  # named tuples of tensors [B,...], with `values(device)`
    # bool [B,classes], padded to the classes of the largest dataset; for windows, [B,T,classes]
    targets: Tensor
    datasets: Tensor  # [B]


@dataclass(frozen=True)
class BatchReader:
    datasets: Sequence[ClipSource]
    inputs: Mapping[str, FrameInput]
    classes: int
    threads: int = 1
    bytes_ahead: int = BYTES_AHEAD

    def read(self, draws: Sequence[Draw]) -> Batch:
        (batch,) = self.stream([draws])
        return batch

    def stream(self, batches: Iterable[Sequence[Draw]]) -> Iterator[Batch]:
        """The batches of these draws, with the rows of those to come fetched meanwhile."""
        batches, to_come = tee(batches)
        clips = read_ahead(chain.from_iterable(to_come), self._wanted, self.bytes_ahead)
        with closing(clips), ThreadPoolExecutor(self.threads) as pool:
            for draws in batches:
                yield self._decode(draws, (clip for _, clip in islice(clips, len(draws))), pool)

    def _wanted(self, draw: Draw) -> Wanted:
        rows = partial(rows_needed, self.inputs.values(), draw.views)
        return Wanted(self.datasets[draw.example.dataset], draw.example.sample, rows)

    def _decode(self, draws: Sequence[Draw], clips: Iterable[Clip], pool: Executor) -> Batch:
        shape = len(draws), len(draws[0].views)
        batch = {name: Snippets.empty(snippet, *shape) for name, snippet in self.inputs.items()}

        def fill(position: int, clip: Clip) -> None:
            for name, snippets in batch.items():
                snippets.fill(position, clip, self.inputs[name], draws[position].views)

        # Decoding releases the GIL.
        list((pool.map if self.threads > 1 else map)(fill, range(len(draws)), clips))
        targets = targets_of([example.sample.labels for example, _ in draws], self.classes)
        datasets = torch.tensor([example.dataset for example, _ in draws])
        return Batch(batch, torch.from_numpy(targets), datasets)


class Schedule:
    """The global batch of every training step.

    Batches are always full: an epoch's last one is topped up from a fresh shuffle.
    """

    def __init__(
        self,
        examples: Sequence[Example],
        *,
        batch_size: int,
        seed: int,
        augment: AugmentConfig,
        segments: int = 1,
        min_epoch_samples: int = 0,
        balanced: bool = False,
    ) -> None:
        self.examples = examples
        self.batch_size = batch_size
        self.steps_per_epoch = math.ceil(max(len(examples), min_epoch_samples) / batch_size)
        self._seed, self._augment, self._segments = seed, augment, segments
        self._chances = balancing_chances(examples) if balanced else None
        self._epoch, self._epoch_order = -1, np.empty(0, int)

    def draws(self, step: int, rank: int = 0, workers: int = 1) -> list[Draw]:
        """One worker's share of a step, counted from the start of training."""
        epoch, within = divmod(step, self.steps_per_epoch)
        if epoch != self._epoch:
            self._epoch, self._epoch_order = epoch, self._order(epoch)
        positions = range(within * self.batch_size, (within + 1) * self.batch_size)[rank::workers]
        return [Draw(self.examples[self._epoch_order[p]], self._views(epoch, p)) for p in positions]

    def _views(self, epoch: int, position: int) -> list[View]:
        rng = np.random.default_rng([self._seed, epoch, position + 1])
        return random_views(rng, self._augment, self._segments)

    def _order(self, epoch: int) -> np.ndarray:
        rng = np.random.default_rng([self._seed, epoch, 0])
        count, length = len(self.examples), self.steps_per_epoch * self.batch_size
        if self._chances is not None:
            return rng.choice(count, length, p=self._chances)
        return np.concatenate([rng.permutation(count) for _ in range(math.ceil(length / count))])


def balancing_chances(examples: Sequence[Example]) -> np.ndarray:
    """[N]: how often to draw each example, so that all classes are drawn about equally often."""
    # Background, which has no label, counts as one more class.
    classes = [[(dataset, label) for label in s.labels or (-1,)] for s, dataset in examples]
    counts = Counter(each for own in classes for each in own)
    weights = np.array([sum(1 / counts[each] for each in own) for own in classes])
    return weights / weights.sum()
