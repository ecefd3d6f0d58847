"""How far a sample lies from those that a model was trained on.

The distance is that to the nearest few of them, between features of unit length (Sun et al. 2022).
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from twostream.models.features import Features

_NEIGHBOURS = 3
_SHARE_KNOWN = 0.95  # of new samples that are like the training ones
_STREAM_WEIGHTS = {"rgb": 0.75, "flow": 0.25}  # Flow says less about what a video shows.
_LEAST_THRESHOLD = 0.01  # Rounding alone gives distances that come near this.


class Familiar(NamedTuple):
    """What a model knows. Its references are the embeddings of some training samples."""

    references: Tensor  # [R,D]
    threshold: float

    def novelty(self, encoded: Mapping[str, Features]) -> Tensor:
        """[B]: the distance over the threshold, so a sample above 1 is unknown."""
        distances = torch.cdist(embeddings(encoded).cpu(), self.references)
        return _to_nearest(distances) / self.threshold


def embeddings(encoded: Mapping[str, Features]) -> Tensor:
    """[B,D], of unit length: the streams' features side by side, each averaged over its views."""
    parts = [
        F.normalize(encoded[name].pooled.float().mean(1)) * math.sqrt(weight)
        for name, weight in _STREAM_WEIGHTS.items()
        if name in encoded
    ]
    return F.normalize(torch.cat(parts, dim=1))


def fit_threshold(held_out: Tensor, references: Tensor, is_related: Tensor) -> float | None:
    """The distance within which new samples like `held_out` [N,D] will mostly lie.

    `is_related` [N,R] marks the references that are no fair neighbours. If all are, it is None.
    """
    distances = _to_nearest(torch.cdist(held_out, references).masked_fill(is_related, math.inf))
    distances = distances[distances.isfinite()]
    if not (count := len(distances)):
        return None
    # As in conformal prediction, the new sample counts as one more among them.
    rank = min(math.ceil((count + 1) * _SHARE_KNOWN), count)
    return max(distances.kthvalue(rank).values.item(), _LEAST_THRESHOLD)


def _to_nearest(distances: Tensor) -> Tensor:
    """[N,R] to [N]: the mean of each row's least few, without the infinite ones."""
    nearest = distances.topk(min(_NEIGHBOURS, distances.shape[1]), largest=False).values
    return nearest.masked_fill(nearest.isinf(), math.nan).nanmean(1)
