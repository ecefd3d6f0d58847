"""The search space: a list of fusions, and for each the keys that matter to it."""

from collections.abc import Collection
from dataclasses import dataclass

from twostream.errors import InputError
from twostream.events.config import DECODING_KEYS
from twostream.models.config import ModelConfig
from twostream.models.fusion_specs import (
    DEFAULT_FUSIONS,
    FUSIONS,
    OF_SCORES,
    fusion_spec,
    search_keys,
)
from twostream.search.config import Dimension, Range, SweepConfig

_DEFAULT_SPACES: dict[str, dict[str, Dimension]] = {
    "cached": {
        "model.rgb_weight": Range(low=0, high=1),
        "model.combine": ("logits", "probabilities"),
        "model.dropout": Range(low=0, high=0.5),
        "sweep.head.lr": Range(low=3e-4, high=1e-2, log=True),
        "sweep.head.weight_decay": Range(low=1e-3, high=0.5, log=True),
    },
    "events": {
        "model.rgb_weight": Range(low=0, high=1),
        "model.combine": ("logits", "probabilities"),
        "events.threshold": Range(low=0.05, high=0.7, log=True),
        "events.switch_cost": Range(low=0.5, high=12, log=True),
        "events.min_duration": Range(low=0, high=3),
    },
    "end_to_end": {"train.fused.lr": Range(low=1e-5, high=1e-3, log=True)},
    "rgb_only": {"train.rgb.lr": Range(low=1e-4, high=1e-1, log=True)},
}


@dataclass(frozen=True)
class Space:
    by_fusion: dict[str | None, dict[str, Dimension]]
    trials: int

    def fusion_of_each_trial(self) -> list[str | None]:
        """Fusions take turns. One with nothing to search has a single turn."""
        turns = list(self.by_fusion)
        searchable = [fusion for fusion, keys in self.by_fusion.items() if keys]
        while searchable and len(turns) < self.trials:
            turns += searchable
        return turns[: self.trials]


def build_space(
    sweep: SweepConfig, model: ModelConfig, given_keys: Collection[str], events: bool = False
) -> Space:
    """The default space leaves alone what the recipe sets, and `model.fusion` always pins."""
    if sweep.space is None:
        kind = "rgb_only" if sweep.mode == "end_to_end" and not model.flow else sweep.mode
        default = _DEFAULT_SPACES["events" if events else kind]
        space = {key: values for key, values in default.items() if key not in given_keys}
    else:
        space = dict(sweep.space)
    listed = space.pop("model.fusion", ("late", "concat") if events else DEFAULT_FUSIONS)
    if isinstance(listed, Range):
        raise InputError("In sweep.space, model.fusion must be a list of names.")
    fusions = [model.fusion] if model.fusion or not model.flow else [str(name) for name in listed]
    if sweep.mode == "end_to_end":
        return Space(dict.fromkeys(fusions, space), sweep.trials)
    if events:
        return Space({fusion: _event_keys(fusion, space) for fusion in fusions}, sweep.trials)

    keys = {fusion: search_keys(fusion) for fusion in fusions}
    cached = {key for own in (*keys.values(), *map(search_keys, FUSIONS)) for key in own}
    uncached = [key for key in space if key not in cached]
    if not model.fusion:
        uncached += [str(f) for f in fusions if fusion_spec(f).end_to_end == "always"]
    if uncached:
        raise InputError(
            f"Searching {uncached[0]} means training the streams, so set sweep.mode=end_to_end."
        )
    by_fusion = {}
    for fusion in fusions:
        searches = fusion_spec(fusion).is_searched_by_default or sweep.space is not None
        by_fusion[fusion] = {key: space[key] for key in space if key in keys[fusion] and searches}
    return Space(by_fusion, sweep.trials)


def _event_keys(fusion: str | None, space: dict[str, Dimension]) -> dict[str, Dimension]:
    if fusion not in (None, "late", "mean", "concat"):
        raise InputError(f"Events are fused by late, mean or concat, and not by {fusion}.")
    decoding = [f"events.{key}" for key in DECODING_KEYS]
    if others := [key for key in space if key not in (*decoding, *OF_SCORES.search_keys)]:
        raise InputError(f"A sweep for events trains nothing, so it cannot search {others[0]}.")
    return {key: values for key, values in space.items() if key in decoding or fusion == "late"}
