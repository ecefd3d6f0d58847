"""A sweep over fusions of finished streams, on their cached features."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import torch

from twostream.inference.score_files import Scores, write_scores
from twostream.models.config import FEATURE_FUSIONS
from twostream.models.tensor_files import Weights, read_weights, write_weights
from twostream.recipes.recipe import Recipe
from twostream.search.config import Params
from twostream.search.outcomes import Outcome, outcome_file
from twostream.search.proposals import Proposer
from twostream.stages import cluster
from twostream.stages.features import CacheFiles, cache_features
from twostream.stages.job import Job
from twostream.stages.train import Trained
from twostream.storage import Location
from twostream.training import metrics
from twostream.training.feature_cache import FeatureCache
from twostream.training.fit_fusion import blank_fusion, fit_on_validation, train_head

_TOP_KS = range(1, 6)
BASELINES: dict[str, Params] = {
    "rgb-alone": {"model.fusion": "late", "model.rgb_weight": 1.0, "model.combine": "logits"},
    "flow-alone": {"model.fusion": "late", "model.rgb_weight": 0.0, "model.combine": "logits"},
    "average": {"model.fusion": "mean", "model.rgb_weight": 0.5, "model.combine": "probabilities"},
}


@dataclass(frozen=True)
class Candidates:
    recipe: Recipe
    files: CacheFiles
    groups: Sequence[str]  # of the validation videos
    folder: Location

    def fit(self, name: str, params: Params) -> Outcome:
        began, recipe = time.monotonic(), self.recipe.override(params)
        validation = _open(tuple(self.files.validation))
        fusion = blank_fusion(recipe.model, validation, recipe.seed)
        if recipe.model.fusion in FEATURE_FUSIONS:
            train_head(fusion, _open(tuple(self.files.train)), recipe.sweep.head, recipe.seed)
        scores = fit_on_validation(fusion, recipe.model.fusion, validation, self.groups).numpy()
        labels = validation.labels.numpy()
        losses = -scores[range(len(labels)), labels]
        outcome = Outcome(
            name=name,
            params=params,
            log_loss=losses.mean(),
            top_k=tuple(metrics.top_k(scores, labels, k) for k in _TOP_KS),
            rgb_weight=fusion.rgb_weight(),
            video_losses=losses.round(5).tolist(),
            seconds=time.monotonic() - began,
        )
        write_weights(_weights_file(self.folder, name), fusion.state_dict())
        return outcome

    def __call__(self, name: str, params: Params) -> None:
        from ray import tune

        torch.set_num_threads(1)
        tune.report(self.fit(name, params).as_report())


_open = lru_cache(maxsize=2)(FeatureCache)


def search(job: Job, trained: Trained, folder: Location, tell: Callable[[Outcome], None]) -> None:
    recipe, usable = job.recipe, trained.data.usable
    proposer = Proposer(recipe.search_space(), recipe.seed)
    files = _cache(job, trained, proposer.fusions)
    groups = [video.group for video in usable.validation]
    candidates = Candidates(recipe.without_secrets(), files, groups, folder)

    for stream in ("rgb", "flow"):
        values = _open(tuple(files.validation)).logits(stream).mean(1).log_softmax(-1).numpy()
        write_scores(
            folder / f"validation/{stream}.parquet",
            Scores.of(usable.validation, usable.classes, values),
        )
    for name, params in BASELINES.items():
        if not outcome_file(folder, name).is_file():
            outcome = candidates.fit(name, params)
            outcome_file(folder, name).write_json(outcome)
            tell(outcome)

    job.connect()
    from twostream.stages.tune import run_trials

    at_once = max(1, math.floor(cluster.total("CPU")))
    run_trials(candidates, proposer, folder, tell, resources={"cpu": 1}, at_once=at_once)


def fusion_weights(
    job: Job, folder: Location, winner: Outcome, refitted: Trained | None
) -> Weights:
    """The winner's. Streams that were trained again give new features, so a head is too."""
    weights = read_weights(_weights_file(folder, winner.name))
    if refitted is None or winner.fusion not in FEATURE_FUSIONS:
        return weights
    recipe = job.recipe.override(winner.params)
    cache = FeatureCache(_cache(job, refitted, [winner.fusion]).train)
    fusion = blank_fusion(recipe.model, cache, recipe.seed)
    train_head(fusion, cache, recipe.sweep.head, recipe.seed)
    return fusion.state_dict() | {"scale": weights["scale"]}


def _cache(job: Job, trained: Trained, fusions: Sequence[str | None]) -> CacheFiles:
    heads = any(fusion in FEATURE_FUSIONS for fusion in fusions)
    return cache_features(job, trained, heads=heads, tokens="cross_attention" in fusions)


def _weights_file(folder: Location, name: str) -> Location:
    return folder / f"trials/{name}.safetensors"
