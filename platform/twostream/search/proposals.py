"""Optuna's next point, as a pure function of the trial's number and the results before it."""

import math
from collections.abc import Mapping

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from twostream.search.config import Dimension, Params, Range
from twostream.search.outcomes import Outcome
from twostream.search.space import Space

_SEEN = 0.75  # a trial ignores the latest of its fusion's, so that they can run beside it
_RANDOM_TRIALS = 3  # of each fusion, the first of them in the middle of the space


class Proposer:
    """However trials are scheduled, killed or resumed, the same ones are proposed."""

    def __init__(self, space: Space, seed: int) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._space, self._seed = space, seed
        self.fusions = space.fusion_of_each_trial()

    def waits_for(self, number: int) -> list[int]:
        """The trials that must have ended before this one can be proposed."""
        same = [other for other in range(number) if self.fusions[other] == self.fusions[number]]
        seen = same[: int(_SEEN * len(same))]
        return seen if len(seen) >= _RANDOM_TRIALS else []

    def propose(self, number: int, outcomes: Mapping[int, Outcome]) -> Params:
        fusion = self.fusions[number]
        dimensions = self._space.by_fusion[fusion]
        if self.fusions.index(fusion) == number:
            return {"model.fusion": fusion} | {
                key: _middle(each) for key, each in dimensions.items()
            }
        keys = {key: _distribution(each) for key, each in dimensions.items()}
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=_RANDOM_TRIALS, seed=(self._seed * 100_003 + number) % 2**32
        )
        study = optuna.create_study(sampler=sampler)
        for earlier in (outcomes[other] for other in self.waits_for(number) if other in outcomes):
            params = {key: earlier.params[key] for key in keys}
            trial = optuna.create_trial(params=params, distributions=keys, value=earlier.cost)
            study.add_trial(trial)
        return {"model.fusion": fusion} | study.ask(keys).params


def _middle(dimension: Dimension) -> object:
    if not isinstance(dimension, Range):
        return dimension[0]
    low, high = dimension.low, dimension.high
    middle = min(max(math.sqrt(low * high), low), high) if dimension.log else (low + high) / 2
    return round(middle) if dimension.whole else middle


def _distribution(dimension: Dimension) -> BaseDistribution:
    if not isinstance(dimension, Range):
        return CategoricalDistribution(dimension)
    if dimension.whole:
        return IntDistribution(int(dimension.low), int(dimension.high), log=dimension.log)
    return FloatDistribution(dimension.low, dimension.high, log=dimension.log)
