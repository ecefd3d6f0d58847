"""What trials found on the validation videos, and which of them wins."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from pydantic import Field

from twostream.config import Config
from twostream.models.fusion_specs import fusion_spec
from twostream.objectives.intervals import standard_error
from twostream.search.config import Params
from twostream.storage import Location


class Outcome(Config):
    name: str
    params: Params
    log_loss: float
    top_k: tuple[float, ...] = ()  # for k = 1, 2, ...
    event_scores: dict[str, float] = Field(default_factory=dict)  # F1 scores, in place of those
    rgb_weight: float | None = None
    sample_losses: tuple[float, ...] = ()
    sample_hits: tuple[int, ...] = ()
    seconds: float = 0
    stopped_early: bool = False
    curve: tuple[dict[str, float], ...] = ()  # an end-to-end trial's epochs

    def as_report(self) -> dict[str, Any]:
        return {"cost": self.cost, "outcome": self.model_dump_json()}

    @classmethod
    def from_report(cls, report: dict[str, Any]) -> Self:
        return cls.model_validate_json(report["outcome"])

    @property
    def cost(self) -> float:
        """What a sweep minimises. The decoding of events does not change their log loss."""
        scores = self.event_scores.values()
        return 1 - sum(scores) / len(scores) if scores else self.log_loss

    @property
    def is_baseline(self) -> bool:
        return not self.name.startswith("trial-")

    @property
    def fusion(self) -> str | None:
        return self.params["model.fusion"]

    @property
    def metrics(self) -> dict[str, float]:
        scores = self.event_scores or {"top1": self.top_k[0]}
        metrics = {f"val/{k}": v for k, v in ({"log_loss": self.log_loss} | scores).items()}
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


def choose(candidates: Sequence[Outcome], groups: Sequence[str]) -> Outcome:
    """The least cost. For classes that is log loss, which unlike accuracy does not tie.

    A trained fusion has many more ways to be lucky there than a weighting of scores, so it must
    beat the best of those by more than the standard error of their difference.
    """
    finished = [each for each in candidates if not each.stopped_early] or candidates
    best = min(finished, key=lambda each: each.cost)
    simple = [o for o in finished if o.sample_losses and fusion_spec(o.fusion).learns_on != "train"]
    if not simple:
        return best
    rival = min(simple, key=lambda each: each.cost)
    gains = np.subtract(rival.sample_losses, best.sample_losses)
    return best if gains.mean() > standard_error(gains, groups) else rival


def why_chosen(winner: Outcome, outcomes: Sequence[Outcome], is_pinned: bool) -> str:
    """A sentence for people. Where the recipe pins the fusion, the baselines were no candidates."""
    finished = [each for each in outcomes if not each.stopped_early] or outcomes
    best = min(finished, key=lambda each: each.cost)
    measure = "the highest mean F1" if winner.event_scores else "the least log loss"
    if winner.cost <= best.cost:
        return f"{winner.name} has {measure} on the held-out samples."
    if best.is_baseline and is_pinned:
        return (
            f"{best.name} has {measure}, but it is only a baseline: the recipe asks for "
            f"{winner.fusion}, and {winner.name} is the best of those."
        )
    return (
        f"{best.name} ({best.fusion}) has the least log loss, {best.log_loss:.3f} against "
        f"{winner.log_loss:.3f}, but its lead is within the noise of the held-out samples (one "
        f"standard error), so the simpler {winner.fusion} fusion of {winner.name} was kept."
    )
