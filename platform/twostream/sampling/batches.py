"""What each worker reads: a pure function of the seed, the epoch and the position."""

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from twostream.sampling.clip import Clip
from twostream.sampling.config import AugmentConfig, Example, FrameInput
from twostream.sampling.snippets import Snippets
from twostream.sampling.views import View, random_views
from twostream.store.layers import Layer, Source
from twostream.store.reader import Store


class Draw(NamedTuple):
    example: Example
    views: Sequence[View]


class Batch(NamedTuple):
    inputs: dict[str, Snippets]
    labels: Tensor  # [B]


@dataclass(frozen=True)
class BatchReader:
    stores: Sequence[Store]
    layers: Mapping[Source, Layer]
    inputs: Mapping[str, FrameInput]
    threads: int = 1

    def clip(self, example: Example) -> Clip:
        return Clip.stored(self.stores[example.store], self.layers, example.video)

    def read(self, draws: Sequence[Draw]) -> Batch:
        shape = len(draws), len(draws[0].views)
        batch = {name: Snippets.empty(snippet, *shape) for name, snippet in self.inputs.items()}

        def fill(position: int) -> None:
            example, views = draws[position]
            clip = self.clip(example)
            for name, snippets in batch.items():
                snippets.fill(position, clip, self.inputs[name], views)

        with ThreadPoolExecutor(self.threads) as pool:  # decoding releases the GIL
            list(pool.map(fill, range(len(draws))))
        return Batch(batch, torch.tensor([draw.example.label for draw in draws]))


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
        self._labels = tuple(example.label for example in examples) if balanced else None

    def draws(self, step: int, rank: int = 0, workers: int = 1) -> list[Draw]:
        """One worker's share of a step, counted from the start of training."""
        epoch, within = divmod(step, self.steps_per_epoch)
        length = self.steps_per_epoch * self.batch_size
        order = _order(self._seed, epoch, len(self.examples), length, self._labels)
        positions = range(within * self.batch_size, (within + 1) * self.batch_size)[rank::workers]
        return [Draw(self.examples[order[at]], self._views(epoch, at)) for at in positions]

    def _views(self, epoch: int, position: int) -> list[View]:
        rng = np.random.default_rng([self._seed, epoch, position + 1])
        return random_views(rng, self._augment, self._segments)


@lru_cache(maxsize=2)
def _order(
    seed: int, epoch: int, count: int, length: int, labels_to_balance: tuple[int, ...] | None
) -> np.ndarray:
    rng = np.random.default_rng([seed, epoch, 0])
    if labels_to_balance is None:
        return np.concatenate([rng.permutation(count) for _ in range(math.ceil(length / count))])
    labels = np.array(labels_to_balance)
    weights = 1 / np.bincount(labels)[labels]
    return rng.choice(count, length, p=weights / weights.sum())
