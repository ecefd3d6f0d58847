"""A sweep in which each trial is a Ray Train run, stopped early by ASHA if it falls behind."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from ray import tune
from ray.tune.schedulers import ASHAScheduler

from twostream.recipes.recipe import Recipe
from twostream.search.config import Params
from twostream.search.outcomes import Outcome
from twostream.search.proposals import Proposer
from twostream.stages import cluster
from twostream.stages.job import Job
from twostream.stages.placement import place_workers
from twostream.stages.train import train
from twostream.stages.tune import run_trials
from twostream.storage import Location
from twostream.tracking.registry import locate_model
from twostream.training.task import Epoch, Task

_MORE_EPOCHS_THAN_ANY = 10**6


@dataclass(frozen=True)
class _Trial:
    recipe: Recipe
    drivers_folder: Path = field(default_factory=Path.cwd)

    def __call__(self, name: str, params: Params) -> None:
        if self.drivers_folder.is_dir():  # so that relative paths mean what they meant there
            os.chdir(self.drivers_folder)
        began, recipe = time.monotonic(), self.recipe.for_whole_training(params)
        judged = "fused" if recipe.model.flow else "rgb"
        curve: list[Epoch] = []

        def report(is_last: bool) -> None:
            best = min(curve, key=lambda epoch: epoch["val/log_loss"])
            outcome = Outcome(
                name=name,
                params=params,
                log_loss=best["val/log_loss"],
                top_k=(best["val/top1"],),
                rgb_weight=best.get("weight/rgb"),
                seconds=time.monotonic() - began,
                stopped_early=not is_last,
                curve=tuple(curve),
            )
            tune.report(outcome.as_report() | {"epoch": len(curve)})

        def on_epoch(task: Task, epoch: Epoch) -> None:
            if task.name == judged:
                curve.append(epoch)
                if len(curve) < task.phase.epochs:  # the last waits until the weights are saved
                    report(is_last=False)

        train(Job(recipe, tracked=False), on_epoch=on_epoch)
        report(is_last=True)


def search(job: Job, folder: Location, tell: Callable[[Outcome], None]) -> None:
    """A trial only watches its training run, so it reserves no core: the workers get them all."""
    recipe = job.recipe
    proposer = Proposer(recipe.search_space(), recipe.seed)
    one = place_workers(recipe.train.model_copy(update={"workers": recipe.train.workers or 1}))
    slots = (
        cluster.total("GPU")
        if one.use_gpu
        else cluster.total("CPU") / (recipe.train.cpus_per_worker or 1)
    )
    at_once = min(max(int(slots // one.most_workers), 1), len(proposer.fusions))
    shared = place_workers(recipe.train, at_once)
    places: Params = {
        "train.workers": shared.workers,
        "train.cpus_per_worker": shared.cpus,
    }
    for key, uri in recipe.flat().items():  # trials cannot ask the registry
        if key.endswith(".weights") and str(uri).startswith("models:/"):
            places[key] = str(locate_model(uri, recipe.tracking))
    scheduler = ASHAScheduler(
        time_attr="epoch",
        max_t=_MORE_EPOCHS_THAN_ANY,
        grace_period=recipe.sweep.grace_epochs,
        reduction_factor=3,
    )
    trial = _Trial(recipe.without_secrets().override(places))
    run_trials(
        trial, proposer, folder, tell, resources={"memory": 1}, at_once=at_once, scheduler=scheduler
    )
