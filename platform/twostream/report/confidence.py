"""Whether a classifier's probabilities can be trusted."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import torch

from twostream.inference.score_files import Scores, whole_of
from twostream.report import charts
from twostream.report.axes import Axis
from twostream.report.blocks import Block, Figure, Row, Table
from twostream.report.charts import Series
from twostream.report.scores import own_first
from twostream.report.svg import INK, MUTED, STREAM_COLOURS, STREAM_NAMES, Key

_BINS = 10
_SHARES = np.linspace(0.02, 1, 50)


class Calibration(NamedTuple):
    """Of each band of probability that holds any answer."""

    stated: np.ndarray  # the mean probability
    right: np.ndarray  # the share of answers that were right
    counts: np.ndarray

    @property
    def error(self) -> float:
        """The expected calibration error (Naeini et al. 2015)."""
        return float(np.average(np.abs(self.stated - self.right), weights=self.counts))


def probabilities(scores: Scores) -> np.ndarray:
    return scores.objective.probabilities(torch.from_numpy(scores.values)).numpy()


def calibration(scores: Scores) -> Calibration:
    """Of each sample's best class or, where classes are decided one by one, of every class."""
    stated, is_right = probabilities(scores).max(1), scores.hits()
    if scores.objective.has_thresholds:
        stated, is_right = probabilities(scores).ravel(), scores.known_targets().ravel()
    bands = np.clip(np.nan_to_num(stated) * _BINS, 0, _BINS - 1).astype(int)
    _, band_of, counts = np.unique(bands, return_inverse=True, return_counts=True)
    sums = (np.bincount(band_of, each) for each in (stated, is_right))
    return Calibration(next(sums) / counts, next(sums) / counts, counts)


def accuracy_when_answering(scores: Scores, shares: np.ndarray) -> np.ndarray:
    """Top-1 on each of these shares of the samples, where the surest are answered first."""
    chances = probabilities(scores)
    # Under several labels, an answer is as sure as its most doubtful class.
    sureness = np.abs(chances - 0.5).min(1) if scores.objective.has_thresholds else chances.max(1)
    hits = scores.hits()[np.argsort(-sureness, kind="stable")]
    answered = np.ceil(shares * len(hits) - 1e-9).astype(int)
    return hits.cumsum()[answered - 1] / answered


def blocks(streams: Mapping[str, Scores]) -> Iterator[Block]:
    whole = streams[name := whole_of(streams)]
    bands = calibration(whole)
    yield (
        "A model is calibrated if, of its answers at a probability of 80%, 80% are right. This "
        f"model's calibration error, the mean gap between the two, is {bands.error:.3f}."
    )
    if (known := _known(whole)) is not None:
        yield (
            "A video that is far from all training videos is flagged as unknown. That happens to "
            f"{1 - known[0]:.1%} of these samples"
            + (f", and top-1 on the others is {known[1]:.3f}." if 0 < known[0] < 1 else ".")
        )
    yield Row([_reliability(name, bands), _answering(streams, known)])
    rows = list(zip(*(column.tolist() for column in bands), strict=True))
    yield Table("calibration", "", ["Probability", "Share right", "Answers"], rows, shown=0)


def _known(scores: Scores) -> tuple[float, float] | None:
    """The share of samples that are not unknown, and top-1 on them."""
    if scores.novelty is None:
        return None
    is_known = scores.novelty <= 1
    return float(is_known.mean()), float(scores.hits()[is_known].sum() / max(is_known.sum(), 1))


def _reliability(stream: str, bands: Calibration) -> Figure:
    series = [
        Series([(0, 0), (1, 1)], MUTED, "dashed"),
        Series(zip(bands.stated, bands.right, strict=True), STREAM_COLOURS[stream]),
    ]
    keys = charts.stream_keys([stream]) | {"calibrated": Key(MUTED, "dashed")}
    svg = charts.plot(series, Axis("stated probability", 0, 1), Axis("share right", 0, 1), keys)
    note = "Below the diagonal, the model is too sure. A point is a band of 10% in probability."
    return Figure("calibration", "Reliability diagram", svg, note)


def _answering(streams: Mapping[str, Scores], known: tuple[float, float] | None) -> Figure:
    series, keys = list[Series](), {}
    for name in own_first(streams):  # Dashes on top leave a line visible that runs along them.
        key = Key(STREAM_COLOURS[name], "dashed" if series else "line")
        top1 = accuracy_when_answering(streams[name], _SHARES)
        series.append(Series(zip(_SHARES, top1, strict=True), *key))
        keys[STREAM_NAMES[name]] = key
    if known and known[0]:
        series.append(Series([known], INK, "ring"))
        keys["all but unknown"] = Key(INK, "ring")
    svg = charts.plot(series, Axis("share of samples answered", 0, 1), Axis("top-1", 0, 1), keys)
    note = "What is gained if the model answers only where it is surest, and people do the rest."
    return Figure("share-answered", "Accuracy against the share answered", svg, note)
