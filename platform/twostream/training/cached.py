"""Features that the pass over videos has cached, and training on them in seconds."""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from twostream.datasets.sample import Sample
from twostream.models.features import Features
from twostream.objectives import Loss, targets_of
from twostream.sampling.config import group_numbers
from twostream.training import optimise
from twostream.training.config import HeadConfig

FOLDS = 5
_WARMUP = 0.1
_SAMPLES_AT_ONCE = 256
_MOST_SAMPLES_TO_SHUFFLE = 5000  # Among more, a repeat is rare and shuffling at each step is slow.


@dataclass(frozen=True)
class CachedFeatures:
    """K views of each of N samples. Tokens are nearly all of the bytes, so they are in 16 bits."""

    streams: Mapping[str, Features]
    targets: Tensor  # bool [N,classes]
    groups: Tensor  # [N], numbered from 0
    rows: Tensor  # those that are meant, since choosing some must not copy their tokens

    @classmethod
    def of(cls, streams: Mapping[str, Features], samples: Sequence[Sample], classes: int) -> Self:
        targets = torch.from_numpy(targets_of([sample.labels for sample in samples], classes))
        groups = torch.tensor(group_numbers(samples))
        return cls(streams, targets, groups, torch.arange(len(samples)))

    def __reduce__(self) -> tuple[Any, ...]:
        """As numpy arrays, which Ray shares among a node's workers without copying them."""
        arrays = {name: [each.numpy() for each in own] for name, own in self.streams.items()}
        return _from_arrays, (arrays, self.targets, self.groups, self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def only(self, chosen: Tensor | slice) -> Self:
        return replace(self, rows=self.rows[chosen])

    @property
    def own_targets(self) -> Tensor:
        return self.targets[self.rows]

    @cached_property
    def folds(self) -> Tensor:
        """[N]. Each group goes to the fold that has least of its class, the largest groups first.

        A single group cannot be held out from itself, so its samples are dealt out instead.
        """
        groups, group_of = self.groups[self.rows].unique(return_inverse=True)
        if len(groups) == 1:
            groups = group_of = torch.arange(len(self))
        first_labels = self.own_targets.byte().argmax(1)
        classes = torch.zeros_like(groups).scatter_reduce(0, group_of, first_labels, "amax")
        sizes, labels = group_of.bincount().tolist(), classes.tolist()
        filled, fold_of = np.zeros((FOLDS, self.targets.shape[1]), int), [0] * len(groups)
        for group in sorted(range(len(groups)), key=lambda group: -sizes[group]):
            fold_of[group] = fold = int(np.lexsort((filled.sum(1), filled[:, labels[group]]))[0])
            filled[fold, labels[group]] += sizes[group]
        return torch.tensor(fold_of)[group_of]

    def pick(self, index: tuple[Tensor, ...], with_tokens: bool) -> dict[str, Features]:
        """Each stream's features at an index of rows, and perhaps of views."""
        return {
            name: Features(
                logits[index],
                pooled[index],
                (tokens if with_tokens else tokens[:, :, :0])[index].float(),
            )
            for name, (logits, pooled, tokens) in self.streams.items()
        }

    def in_order(self, with_tokens: bool) -> Iterator[dict[str, Features]]:
        """All views of a few samples at a time."""
        return (self.pick((rows,), with_tokens) for rows in self.rows.split(_SAMPLES_AT_ONCE))


def _from_arrays(arrays: Mapping[str, list[np.ndarray]], *rest: Tensor) -> CachedFeatures:
    with warnings.catch_warnings(action="ignore"):  # They are read-only, and are only read.
        streams = {name: Features(*map(torch.from_numpy, own)) for name, own in arrays.items()}
    return CachedFeatures(streams, *rest)


def out_of_fold(predict: Callable[[Tensor, Tensor], Tensor], folds: Tensor) -> Tensor:
    """For each sample, what `predict(rows to fit, rows to predict)` gives without its fold.

    With a single sample there is nothing to hold out, and it predicts itself.
    """
    masks = [folds == fold for fold in folds.unique()]
    predictions = torch.cat([predict(~held if len(masks) > 1 else held, held) for held in masks])
    return predictions[folds.argsort(stable=True).argsort()]


def descend(
    module: nn.Module,
    forward: Callable[[dict[str, Features]], Tensor],
    features: CachedFeatures,
    with_tokens: bool,
    loss: Loss,
    config: HeadConfig,
    optimiser_name: str = "adamw",
    chances: Tensor | None = None,
) -> None:
    """Train a module on one random view of each sample at a time, by torch's generator."""
    size = min(config.batch_size, len(features))
    steps = max(config.min_steps, math.ceil(config.epochs * len(features) / size))
    views = next(iter(features.streams.values())).pooled.shape[1]
    optimiser = optimise.build_optimiser(
        module.train(), optimiser_name, config.lr, config.weight_decay
    )
    running_chances = None if chances is None else chances[features.rows].double().cumsum(0)
    for step in range(steps):
        if running_chances is not None:
            drawn = torch.rand(size, dtype=torch.double) * running_chances[-1]
            rows = features.rows[torch.searchsorted(running_chances, drawn)]
        elif len(features) > _MOST_SAMPLES_TO_SHUFFLE:
            rows = features.rows[torch.randint(len(features), (size,))]
        else:
            rows = features.rows[torch.randperm(len(features))[:size]]
        batch = features.pick((rows[:, None], torch.randint(views, (size, 1))), with_tokens)
        optimise.set_learning_rate(optimiser, config.lr, step, steps, _WARMUP)
        optimiser.zero_grad()
        loss(forward(batch), features.targets[rows]).mean().backward()
        optimiser.step()
    module.eval()
