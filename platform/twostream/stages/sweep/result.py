"""What a sweep found."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from twostream.job.job import Job
from twostream.models.card import read_card
from twostream.objectives.intervals import FEWEST_GROUPS, paired_interval
from twostream.search.outcomes import Outcome
from twostream.stages.train.tasks import Model, Trained
from twostream.storage import Location


@dataclass(frozen=True)
class Search:
    folder: Location
    outcomes: tuple[Outcome, ...]
    winner: Outcome
    planned_trials: int
    groups: Sequence[str]  # of the held-out samples that the trials were scored on
    why_chosen: str

    def flow_verdict(self, is_pinned: bool) -> str | None:
        """A sentence on whether flow was worth its cost, if RGB alone was scored too."""
        alone = next((each for each in self.outcomes if each.name == "rgb-alone"), None)
        if alone is None or alone.event_scores:
            return None
        gain = paired_interval(np.subtract(self.winner.sample_hits, alone.sample_hits), self.groups)
        groups = len(set(self.groups))
        spread = f"95% interval of the difference: {gain.low:+.3f} to {gain.high:+.3f}"
        if groups < FEWEST_GROUPS:
            spread = f"they come from only {groups} groups, too few for an interval"
        evidence = (
            f"on {len(self.groups):,} held-out training samples, top-1 is "
            f"{self.winner.top_k[0]:.3f} with it and {alone.top_k[0]:.3f} without ({spread})"
        )
        if gain.low > 0 and groups >= FEWEST_GROUPS:
            return f"Flow was worth its cost: {evidence}."
        opening = "Flow may have helped" if gain.mean > 0.01 else "Flow was not worth its cost"
        keys = "model.flow=null" + " model.fusion=null" * is_pinned
        return f"{opening}: {evidence}; add {keys} to go without it."


@dataclass(frozen=True)
class Swept:
    job: Job  # the winner's, whose data or flow may differ from the recipe's
    trained: Trained  # the networks on which the choice was made, before any refit
    model: Model
    search: Search | None = None  # None if there was nothing to search

    @property
    def fusion(self) -> str | None:
        return (
            self.search.winner.fusion if self.search else read_card(self.model.folder).model.fusion
        )

    @property
    def flow_verdict(self) -> str | None:
        return self.search.flow_verdict(bool(self.job.given.model.fusion)) if self.search else None

    def summary(self) -> dict[str, Any]:
        result = {
            "model": str(self.model.folder),
            "trials": 0,
            "failed_trials": 0,
            "why_chosen": self.search and self.search.why_chosen,
            "flow_verdict": None,
            "scores": None,
        }
        if not (search := self.search):
            return result | {"best": {"fusion": self.fusion}}
        winner, trials = search.winner, sum(not each.is_baseline for each in search.outcomes)
        best = {"fusion": winner.fusion, "trial": winner.name, "params": winner.params}
        result |= {"trials": trials, "failed_trials": search.planned_trials - trials}
        result |= {"best": best | winner.metrics, "flow_verdict": self.flow_verdict}
        is_cached = self.job.recipe.sweep.mode == "cached" and not winner.event_scores
        return result | ({"scores": str(search.folder / "validation")} if is_cached else {})
