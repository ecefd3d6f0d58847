"""A snippet at every step of a recording, a chunk of steps at a time."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from twostream.datasets.sample import Sample
from twostream.sampling.config import FlowInput, FrameInput, ViewsConfig
from twostream.sampling.timing import CentredTiming, Timing
from twostream.sampling.views import View, fixed_views

CHUNK_STEPS = 128


@dataclass(frozen=True)
class Dense:
    step: float  # seconds
    fps: float  # the model's
    scale: float | None  # of the central crop

    def chunks(self, recording: Sample, steps: int) -> list[Sample]:
        """The stretches into which a recording is cut, to be shared among workers."""
        return [
            recording._replace(labels=(), start=first * self.step, end=stop * self.step)
            for first, stop in pairwise([*range(0, steps, CHUNK_STEPS), steps])
        ]

    def steps_of(self, chunk: Sample) -> range:
        return range(round(chunk.start / self.step), round((chunk.end or 0) / self.step))

    def views(
        self, whole: Timing, steps: range, snippets: Iterable[FrameInput]
    ) -> tuple[Timing, list[View]]:
        """A view centred on the middle of each step, and the timing by which to read them."""
        (view,) = fixed_views(ViewsConfig(positions=1, scale=self.scale))
        moments = [(step + 0.5) * self.step * self.fps for step in steps]
        reach = max(
            each.length * each.stride
            + (each.frames_per_field if isinstance(each, FlowInput) else 0)
            for each in snippets
        )
        first, last = np.searchsorted(whole.times, [moments[0] - reach, moments[-1] + reach])
        margin = 2 * whole.step  # so that the stored fields around those frames are whole
        first, last = max(first - margin, 0), min(last + margin, len(whole.times) - 1)
        timing = CentredTiming(whole.times, int(first), int(last), whole.step)
        return timing, [view._replace(moment=moment) for moment in moments]


def padded(features: np.ndarray) -> np.ndarray:
    """A chunk's features [steps,D] as [CHUNK_STEPS,D], since the rows of a pass have one shape."""
    return np.pad(features, [(0, CHUNK_STEPS - len(features)), (0, 0)])
