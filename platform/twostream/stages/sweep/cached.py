"""A sweep over fusions of finished streams, on their cached features."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch

from twostream.cluster import session
from twostream.datasets.sample import Sample
from twostream.inference.score_files import Scores, write_scores
from twostream.job.dataset import in_content_order
from twostream.job.job import Job
from twostream.models.fusion_specs import fusion_spec
from twostream.models.fusions.base import Fusion
from twostream.objectives import metrics
from twostream.recipes.recipe import Recipe
from twostream.search.config import Params
from twostream.search.outcomes import Outcome, outcome_file
from twostream.search.proposals import Proposer
from twostream.search.space import Space
from twostream.stages.train.features import head_fitter, model_features
from twostream.stages.train.tasks import Trained, stream_task
from twostream.storage import Location
from twostream.training.cached import CachedFeatures
from twostream.training.fit_fusion import FusionFitter

_TOP_KS = range(1, 6)
BASELINES: dict[str, Params] = {
    "rgb-alone": {"model.fusion": "late", "model.rgb_weight": 1.0, "model.combine": "logits"},
    "flow-alone": {"model.fusion": "late", "model.rgb_weight": 0.0, "model.combine": "logits"},
    "average": {"model.fusion": "mean", "model.rgb_weight": 0.5, "model.combine": "probabilities"},
}


@dataclass(frozen=True)
class _Trial:
    recipe: Recipe
    train: CachedFeatures | None
    held_out: CachedFeatures

    def fitter(self, params: Params) -> FusionFitter:
        recipe = self.recipe.override(params)
        head, loss = recipe.sweep.head, recipe.train.fused.loss
        return FusionFitter(recipe.model, head, loss, recipe.seed, self.train, self.held_out)

    def outcome(self, name: str, params: Params) -> Outcome:
        began, targets = time.monotonic(), self.held_out.own_targets
        fusion, scores = self.fitter(params).validate()
        losses = fusion.objective.log_loss(scores, targets).double().numpy()
        ranks = metrics.ranks(scores.numpy(), targets.numpy())
        return Outcome(
            name=name,
            params=params,
            log_loss=losses.mean(),
            top_k=tuple((ranks < k).mean() for k in _TOP_KS),
            rgb_weight=fusion.rgb_weight(),
            sample_losses=losses.round(5).tolist(),
            sample_hits=(ranks == 0).astype(int).tolist(),
            seconds=time.monotonic() - began,
        )


@dataclass(frozen=True)
class FusionSearch:
    job: Job
    trained: Trained
    held_out: Sequence[Sample]
    cross_validates: bool  # If so, the training samples are among the held-out ones.

    def run(self, folder: Location, on_outcome: Callable[[Outcome], None]) -> None:
        job, usable, space = self.job, self.trained.data.usable, self.trained.plan.space
        trial = self._trial(space.fusion_of_each_trial())
        for stream, features in trial.held_out.streams.items():
            values = job.objective.normalise(features.logits.mean(1)).numpy()
            write_scores(
                folder / f"validation/{stream}.parquet", Scores.of(self.held_out, usable, values)
            )
        run_quick_trials(job, space, trial.outcome, folder, on_outcome)

    def fit_winner(self, winner: Outcome, final: Trained) -> Fusion:
        """For the final streams, which may have been refitted."""
        refit_on = None
        if (self.cross_validates or final is not self.trained) and _learn([winner.fusion]):
            refit_on = self._training_features(final)
        return self._trial([winner.fusion]).fitter(winner.params).finish(refit_on)

    def _trial(self, fusions: Sequence[str | None]) -> _Trial:
        recipe = self.job.recipe.without_secrets()
        held_out = model_features(self.job, self.trained, self.held_out)
        if not self.cross_validates:
            return _Trial(
                recipe, self._training_features(self.trained) if _learn(fusions) else None, held_out
            )
        streams, everything = {}, self.trained.data.without_validation()
        for name, features in held_out.streams.items():
            _, task = stream_task(self.job, self.trained.plan, name, [everything])
            row_of = {example.sample: row for row, example in enumerate(task.train)}
            logits = head_fitter(self.job, self.trained, task)[0].held_out_logits()
            logits = logits[[row_of[sample] for sample in self.held_out]]
            streams[name] = features._replace(logits=logits[:, None].expand_as(features.logits))
        return _Trial(recipe, None, replace(held_out, streams=streams))

    def _training_features(self, trained: Trained) -> CachedFeatures:
        samples = in_content_order(trained.data.usable.train)
        return model_features(self.job, trained, samples, augmented=True)


def run_quick_trials(
    job: Job,
    space: Space,
    try_out: Callable[[str, Params], Outcome],
    folder: Location,
    on_outcome: Callable[[Outcome], None],
) -> None:
    """The baselines here, and then trials that each need one core, on Ray Tune."""
    for name, params in BASELINES.items() if job.recipe.model.flow else ():
        if not outcome_file(folder, name).is_file():
            outcome = try_out(name, params)
            outcome_file(folder, name).write_json(outcome)
            on_outcome(outcome)

    job.connect()
    from twostream.cluster.tuning import run_trials

    def trial(name: str, params: Params, report: Callable[[Outcome], None]) -> None:
        torch.set_num_threads(1)
        report(try_out(name, params))

    at_once = max(1, math.floor(session.total("CPU")))
    run_trials(trial, Proposer(space, job.recipe.seed), folder, on_outcome, cpus=1, at_once=at_once)


def _learn(fusions: Sequence[str | None]) -> bool:
    return any(fusion_spec(fusion).learns_on == "train" for fusion in fusions)
