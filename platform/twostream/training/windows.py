"""Training batches for a temporal network: windows of a recording's dense features."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from twostream.datasets.sample import Sample
from twostream.events.steps import UNLABELLED, labelled_steps, steps_between
from twostream.models.tensor_files import Weights, read_weights
from twostream.sampling.batches import Batch, Draw
from twostream.training.task import Timelines


class Windows(NamedTuple):
    features: Tensor  # [B,T,D]

    def values(self, device: torch.device | str) -> Tensor:
        return self.features.to(device, non_blocking=True).float()


class WindowReader:
    """A draw's moment picks the middle of its window among the sample's labelled steps.

    Beyond the sample's ends nothing is learned.
    """

    def __init__(self, timelines: Timelines) -> None:
        self._timelines = timelines
        self._middles: dict[Sample, np.ndarray] = {}

    @cached_property
    def _tensors(self) -> Weights:
        return read_weights(self._timelines.file)

    def read(self, draws: Sequence[Draw]) -> Batch:
        config, rows, outside = self._timelines.config, [], []
        for (sample, _), (view, *_) in draws:
            recording = self._timelines.rows[sample.video]
            own = steps_between(sample.start, sample.end, config.step, len(recording))
            if (middles := self._middles.get(sample)) is None:
                targets = self._tensors["targets"][recording.start : recording.stop]
                middles = self._middles[sample] = labelled_steps(targets.numpy(), own)
            first = int(middles[int(view.moment * len(middles))]) - config.window // 2
            steps = torch.arange(first, first + config.window)
            rows.append(recording.start + steps.clamp(own.start, own.stop - 1))
            outside.append((steps < own.start) | (steps >= own.stop))
        features, targets = (self._tensors[n][torch.stack(rows)] for n in ("features", "targets"))
        targets[torch.stack(outside)] = UNLABELLED
        return Batch(
            {"features": Windows(features)}, targets, torch.zeros(len(draws), dtype=torch.long)
        )
