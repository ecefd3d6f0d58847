"""Samples that look almost the same as one in an earlier subset, by their features."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from twostream.datasets.catalog import Catalog
from twostream.datasets.sample import Sample, Subset
from twostream.models.features import Features
from twostream.models.novelty import embeddings
from twostream.progress import track
from twostream.stages.familiar import are_related

_WIDTH = 512  # A random projection to this many dimensions moves a distance by about 3%.
_BLOCK = 2048  # samples on each side of one table of distances
_PROBES = 200  # samples whose neighbours give the usual distance
_NEAR = 0.6  # of the usual distance between a sample and the nearest of another group


class Duplicate(NamedTuple):
    video: str
    subset: Subset
    like: str  # the sample that it resembles
    like_subset: Subset
    distance: float  # over the usual one between neighbours of different groups


def near_duplicates(
    catalog: Catalog, rows: Sequence[Sample], streams: Mapping[str, Features]
) -> list[Duplicate]:
    """Nearest first, one for a sample at most. The features are those of the samples in `rows`."""
    points, row_of = _project(streams), {s: row for row, s in enumerate(rows)}

    def points_of(samples: Sequence[Sample]) -> Tensor:
        return points[[row_of[sample] for sample in samples]]

    seen = catalog.train + catalog.validation
    usual = _usual_distance(seen, points_of(seen))
    found = []
    pairs: dict[Subset, Sequence[Sample]] = {"validation": catalog.train, "test": seen}
    with track("near-duplicates", len(catalog.validation + catalog.test)) as update:
        done = 0
        for subset, earlier in pairs.items():
            samples, others = catalog.subsets[subset], points_of(earlier)
            for start in range(0, len(samples), _BLOCK):
                block = samples[start : start + _BLOCK]
                for sample, distance, at in zip(
                    block, *_nearest(points_of(block), others), strict=True
                ):
                    if distance <= _NEAR * usual:
                        within: Subset = "train" if at < len(catalog.train) else "validation"
                        ratio = distance / usual if usual else 0.0
                        found.append(Duplicate(sample.id, subset, earlier[at].id, within, ratio))
                update(done := done + len(block))
    return sorted(found, key=lambda each: each.distance)


def _usual_distance(samples: Sequence[Sample], points: Tensor) -> float:
    """The median, from a sample to the nearest of another group."""
    every = math.ceil(len(samples) / _PROBES)
    apart = torch.cdist(points[::every], points)
    nearest = apart.masked_fill(are_related(samples[::every], samples), math.inf).amin(1)
    return nearest.nan_to_num(posinf=0).median().item()


def _project(streams: Mapping[str, Features]) -> Tensor:
    """[N,_WIDTH]"""
    width = sum(each.widths.pooled for each in streams.values())
    axes = torch.randn(width, _WIDTH, generator=torch.Generator().manual_seed(0)) / _WIDTH**0.5
    blocks = (
        {name: f._replace(pooled=f.pooled[start : start + _BLOCK]) for name, f in streams.items()}
        for start in range(0, len(streams["rgb"].pooled), _BLOCK)
    )
    return torch.cat([embeddings(block) @ axes for block in blocks])


def _nearest(points: Tensor, others: Tensor) -> tuple[list[float], list[int]]:
    """For each point, the distance to the nearest of the others, and its row."""
    least = [torch.cdist(points, block).min(1) for block in others.split(_BLOCK)]
    blocks = torch.stack([each.values for each in least]).argmin(0, keepdim=True)  # [1,N]
    rows = (torch.stack([each.indices for each in least]).gather(0, blocks) + blocks * _BLOCK)[0]
    # Measured again, since the quick way of `cdist` leaves copies a little apart.
    return (points - others[rows]).norm(dim=1).tolist(), rows.tolist()
