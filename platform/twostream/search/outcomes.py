"""What trials found on the validation videos, and which of them wins."""

import math
import statistics
from collections.abc import Sequence
from typing import Any, Self

from twostream.config import Config
from twostream.models.config import SCORE_FUSIONS
from twostream.search.config import Params
from twostream.storage import Location


class Outcome(Config):
    name: str
    params: Params
    log_loss: float
    top_k: tuple[float, ...]  # for k = 1, 2, ...
    rgb_weight: float | None = None
    video_losses: tuple[float, ...] = ()
    seconds: float = 0
    stopped_early: bool = False
    curve: tuple[dict[str, float], ...] = ()  # an end-to-end trial's epochs

    def as_report(self) -> dict[str, Any]:
        return {"log_loss": self.log_loss, "outcome": self.model_dump_json()}

    @classmethod
    def from_report(cls, report: dict[str, Any]) -> Self:
        return cls.model_validate_json(report["outcome"])

    @property
    def is_baseline(self) -> bool:
        return not self.name.startswith("trial-")

    @property
    def fusion(self) -> str | None:
        return self.params["model.fusion"]

    @property
    def metrics(self) -> dict[str, float]:
        metrics = {"val/log_loss": self.log_loss, "val/top1": self.top_k[0]}
        if self.rgb_weight is not None:
            metrics |= {"weight/rgb": self.rgb_weight, "weight/flow": 1 - self.rgb_weight}
        return metrics


def trial_name(number: int) -> str:
    return f"trial-{number:03d}"


def outcome_file(sweep: Location, name: str) -> Location:
    return sweep / f"trials/{name}.json"


def read_outcomes(sweep: Location) -> dict[str, Outcome]:
    files = sorted(
        entry.path for entry in (sweep / "trials").walk() if entry.path.endswith(".json")
    )
    outcomes = (Outcome(**(sweep / "trials" / file).read_json()) for file in files)
    return {outcome.name: outcome for outcome in outcomes}


def choose(candidates: Sequence[Outcome]) -> Outcome:
    """The least log loss, which unlike accuracy does not tie on a small validation set.

    A trained head has many more ways to be lucky there than a weighting of scores, so it must beat
    the best of those by more than the standard error of their difference.
    """
    finished = [each for each in candidates if not each.stopped_early] or candidates
    best = min(finished, key=lambda each: each.log_loss)
    simple = [each for each in finished if each.fusion in SCORE_FUSIONS and each.video_losses]
    if not simple or len(best.video_losses) < 2:
        return best
    rival = min(simple, key=lambda each: each.log_loss)
    gains = [a - b for a, b in zip(rival.video_losses, best.video_losses, strict=True)]
    error = statistics.stdev(gains) / math.sqrt(len(gains))
    return best if statistics.fmean(gains) > error else rival
