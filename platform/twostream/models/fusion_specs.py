"""What a recipe must know of each fusion before torch is imported."""

from dataclasses import dataclass, replace
from typing import Literal

from twostream.errors import InputError, did_you_mean
from twostream.plugins import is_import_path, load_plugin

Temporal = Literal["average", "pool3d", "conv3d"]


@dataclass(frozen=True)
class FusionSpec:
    path: str = ""  # the import path of its class
    search_keys: tuple[str, ...] = ()  # the recipe keys that a cached sweep may vary for it
    is_searched_by_default: bool = True
    learns_on: Literal["train", "validation"] | None = None  # the videos that fit its classifier
    needs_validation: bool = True
    end_to_end: Literal["never", "optional", "always"] = "optional"
    over_time: tuple[Temporal, ...] = ("average",)  # its ways of joining a video's snippets


_HEAD_KEYS = ("epochs", "min_steps", "batch_size", "lr", "weight_decay", "label_smoothing")
OF_SCORES = FusionSpec(search_keys=("model.rgb_weight", "model.combine"))
OF_FEATURES = FusionSpec(
    search_keys=("model.width", "model.dropout", *(f"sweep.head.{key}" for key in _HEAD_KEYS)),
    learns_on="train",
)
_OF_MAPS = FusionSpec(end_to_end="always", over_time=("average", "pool3d"))


def _own(path: str, spec: FusionSpec, **changes: object) -> FusionSpec:
    return replace(spec, path=f"twostream.models.fusions.{path}", **changes)  # type: ignore[arg-type]


FUSIONS = {
    "late": _own("scores:CalibratedScores", OF_SCORES),
    "mean": _own(
        "scores:WeightedScores",
        OF_SCORES,
        is_searched_by_default=False,
        needs_validation=False,
        end_to_end="never",
    ),
    "svm": _own("scores:SvmScores", FusionSpec(), learns_on="validation", end_to_end="never"),
    "concat": _own("features:Concat", OF_FEATURES),
    "cross_attention": _own("features:CrossAttention", OF_FEATURES),
    "weighted": _own("features:Weighted", OF_FEATURES),
    "gated": _own("features:Gated", OF_FEATURES),
    "map_sum": _own("maps:MapSum", _OF_MAPS),
    "map_max": _own("maps:MapMax", _OF_MAPS),
    "map_concat": _own("maps:MapConcat", _OF_MAPS),
    "map_conv": _own("maps:MapConv", _OF_MAPS, over_time=("average", "pool3d", "conv3d")),
    "map_bilinear": _own("maps:MapBilinear", _OF_MAPS, over_time=("average",)),
}
DEFAULT_FUSIONS = ("late", "concat", "cross_attention", "weighted", "gated")


def fusion_spec(name: str | None) -> FusionSpec:
    """It imports no plug-in. With no name, the streams are averaged."""
    if name and is_import_path(name):
        return replace(OF_FEATURES, path=name)
    if name and name not in FUSIONS:
        hint = did_you_mean(name, FUSIONS).rstrip(".") or f"; use {', '.join(FUSIONS)}."
        raise InputError(f"There is no fusion {name!r}{hint}")
    return FUSIONS[name or "mean"]


def search_keys(name: str | None) -> tuple[str, ...]:
    """A plug-in's class may have `search_keys` of its own."""
    keys = fusion_spec(name).search_keys
    return (
        getattr(load_plugin(name), "search_keys", keys) if name and is_import_path(name) else keys
    )
