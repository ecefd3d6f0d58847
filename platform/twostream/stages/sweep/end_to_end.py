"""A sweep in which each trial is a Ray Train run, stopped early by ASHA if it falls behind."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from twostream.cluster import session
from twostream.cluster.placement import place_workers
from twostream.job.job import Job
from twostream.recipes.recipe import Recipe
from twostream.search.config import Params
from twostream.search.outcomes import Outcome
from twostream.search.proposals import Proposer
from twostream.stages.train import train
from twostream.storage import Location
from twostream.tracking.registry import locate_model
from twostream.training.task import Epoch, Task


@dataclass(frozen=True)
class _Trial:
    recipe: Recipe
    drivers_folder: Path = field(default_factory=Path.cwd)

    def __call__(self, name: str, params: Params, report: Callable[[Outcome, int], None]) -> None:
        if self.drivers_folder.is_dir():  # Relative paths must mean what they meant there.
            os.chdir(self.drivers_folder)
        began, recipe = time.monotonic(), self.recipe.for_whole_training(params)
        compared = "fused" if recipe.model.flow else "rgb"
        curve: list[Epoch] = []

        def report_best(is_last: bool) -> None:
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
            report(outcome, len(curve))

        def on_epoch(task: Task, epoch: Epoch) -> None:
            if task.name == compared:
                curve.append(epoch)
                # The last epoch is reported only once the weights are saved.
                if len(curve) < task.phase.epochs and not task.is_frozen:
                    report_best(is_last=False)

        with Job(recipe, tracked=False, is_trial=True) as job:
            train(job, on_epoch)
        report_best(is_last=True)


def run_trainings(job: Job, folder: Location, on_outcome: Callable[[Outcome], None]) -> None:
    """A trial only watches its training run, so it reserves no core: the workers get them all."""
    job.connect()
    from twostream.cluster.tuning import run_trials

    recipe, config = job.given, job.given.train
    proposer = Proposer(recipe.search_space(), recipe.seed)
    one = place_workers(config.model_copy(update={"workers": config.workers or 1}))
    cpu_slots = session.total("CPU") / (config.cpus_per_worker or 1)
    slots = session.total("GPU") if one.use_gpu else cpu_slots
    at_once = min(max(int(slots // one.most_workers), 1), len(proposer.fusions))
    shared = place_workers(config, at_once)
    places: Params = {
        "train.workers": shared.workers,
        "train.cpus_per_worker": shared.cpus,
        "train.sync_batch_norm": config.batch_norm_shards == 1,  # The weights are the recipe's.
    }
    for key, uri in recipe.flat().items():  # Trials cannot ask the registry.
        if key.endswith(".weights") and str(uri).startswith(("models:/", "runs:/")):
            places[key] = str(locate_model(uri, recipe.tracking))
    trial = _Trial(recipe.without_secrets().override(places))
    grace_epochs = recipe.sweep.grace_epochs
    run_trials(
        trial, proposer, folder, on_outcome, cpus=0, at_once=at_once, grace_epochs=grace_epochs
    )
