"""A study's variants against a baseline."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from twostream.errors import InputError
from twostream.inference.score_files import Scores
from twostream.objectives.intervals import paired_interval


class Repeat(NamedTuple):
    split: int
    seed: int


Results = dict[Repeat, Scores]


class Row(NamedTuple):
    name: str
    top1: float  # the mean over splits and seeds
    spread: float | None  # the standard deviation over seeds
    difference: float
    low: float
    high: float
    verdict: str


class Comparison(NamedTuple):
    baseline: str
    rows: list[Row]


def compare(
    results: Mapping[str, Results], single_streams: Sequence[str], baseline: str | None = None
) -> Comparison:
    """Unless it is named, the baseline is the better single stream."""
    by_seed = {name: _top1_by_seed(each) for name, each in results.items()}
    baseline = baseline or max(single_streams, key=lambda name: by_seed[name].mean())
    rows = []
    for name in (*single_streams, *(name for name in results if name not in single_streams)):
        interval = paired_interval(*_differences(name, results[name], results[baseline]))
        spread = float(by_seed[name].std(ddof=1)) if len(by_seed[name]) > 1 else None
        verdict = "the baseline" if name == baseline else interval.verdict
        rows.append(Row(name, float(by_seed[name].mean()), spread, *interval, verdict))
    return Comparison(baseline, rows)


def _top1_by_seed(results: Results) -> np.ndarray:
    seeds = sorted({repeat.seed for repeat in results})
    top1 = {repeat: scores.hits().mean() for repeat, scores in results.items()}
    return np.array([np.mean([top1[r] for r in top1 if r.seed == seed]) for seed in seeds])


def _differences(
    name: str, own: Results, baseline: Results
) -> tuple[np.ndarray, list[str], np.ndarray]:
    """Each video's gain in each repeat, its group, and a weight that makes repeats count alike."""
    differences, weights = [], []
    groups: list[str] = []
    for repeat, scores in own.items():
        if list(scores.videos) != list(baseline[repeat].videos):
            raise InputError(f"The variant {name!r} is scored on other videos than the first is.")
        differences.append(scores.hits() - baseline[repeat].hits())
        groups += scores.groups or scores.videos
        weights.append(np.full(len(scores.videos), 1 / len(scores.videos)))
    return np.concatenate(differences), groups, np.concatenate(weights)
