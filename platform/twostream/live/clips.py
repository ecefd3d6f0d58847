"""Clips of a take's recent frames, which overlap and so share their frames and fields."""

from collections.abc import Sequence

from twostream.inference.computed_clip import Blobs, computed_clip
from twostream.inference.loaded import LoadedModel
from twostream.live.take import Recent
from twostream.sampling.clip import Clip
from twostream.sampling.timing import Timing
from twostream.sampling.views import View


class RollingClips:
    """It keeps each field for as long as the take keeps its frames, so none is computed twice."""

    def __init__(self, model: LoadedModel) -> None:
        self._model, self._first = model, 0
        self._blobs: Blobs = {}  # Their rows count from `_first`.

    def clip(self, recent: Recent, timing: Timing, views: Sequence[View]) -> Clip:
        gone, self._first = recent.first - self._first, recent.first
        self._blobs = {
            (source, row - gone): blob for (source, row), blob in self._blobs.items() if row >= gone
        }
        return computed_clip(
            self._model.card.model,
            views,
            timing,
            lambda rows: {row: recent.pictures[row] for row in rows},
            self._model.estimator,
            self._blobs,
        )
