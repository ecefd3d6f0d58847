"""Choose a fusion on the validation videos, and save the winner as a whole model."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from twostream.config import fingerprint
from twostream.datasets.catalog import Catalog
from twostream.errors import InputError
from twostream.models.card import CARD_FILE
from twostream.search.outcomes import Outcome, choose, read_outcomes
from twostream.stages.extract import Extracted, extract
from twostream.stages.features import cached_views
from twostream.stages.job import Job
from twostream.stages.tasks import initial_weights
from twostream.stages.train import Trained, check_model, model_folder, refit, train, train_streams
from twostream.storage import Location
from twostream.tracking.registry import log_model
from twostream.tracking.runs import Run

log = logging.getLogger(__name__)

_VERSION = 1  # raise it when the same settings would give other trials
_RETRAINS_STREAMS = ("data.", "flow.", "model.rgb.", "model.flow.", "train.rgb.", "train.flow.")

Tell = Callable[[Outcome], None]


@dataclass(frozen=True)
class Swept:
    job: Job  # the winner's, whose data or flow may differ from the recipe's
    trained: Trained  # on which the choice was made, before any refit
    model: Location
    folder: Location | None = None  # None if there was nothing to search
    outcomes: tuple[Outcome, ...] = ()
    winner: Outcome | None = None
    planned_trials: int = 0

    @property
    def key(self) -> str:
        """Other trials can lead to the same model."""
        return fingerprint(self.model.name, self.folder and self.folder.name)

    def summary(self) -> dict[str, Any]:
        best: dict[str, Any] = {"fusion": self.trained.config.fusion}
        if self.winner:
            best = {"fusion": self.winner.fusion, "trial": self.winner.name}
            best |= {"params": self.winner.params, **self.winner.metrics}
        trials = sum(not outcome.is_baseline for outcome in self.outcomes)
        failed = self.planned_trials - trials
        return {"model": str(self.model), "trials": trials, "failed_trials": failed, "best": best}


def sweep_command(job: Job) -> dict[str, Any]:
    from twostream.stages.reports import sweep_report

    swept = sweep(job)
    result = swept.summary() | {"report": str(sweep_report(job, swept)), "run_id": job.run.id}
    if swept.folder and job.recipe.sweep.mode == "cached":
        result["scores"] = str(swept.folder / "validation")
    return result


def sweep(job: Job) -> Swept:
    swept = _end_to_end(job) if job.recipe.sweep.mode == "end_to_end" else _cached(job)
    with job.run.child("model", "model", (str(swept.model), "chosen")) as run:
        log_model(run, swept.model, register_as=job.recipe.name)
        if not run.is_logged:
            job.run.set_tag("fusion", swept.summary()["best"]["fusion"] or "none")
    return swept


def _cached(job: Job) -> Swept:
    recipe = job.recipe
    if recipe.model.fusion not in (None, "mean") and not recipe.model.is_joint:
        _require_validation(job.corpus.catalog)  # now, rather than after training
    trained = train(job)
    if recipe.model.is_joint or recipe.model.flow is None:
        return Swept(job, trained, (refit(job, trained) or trained).model)
    if not trained.data.usable.validation and recipe.model.fusion in (None, "mean"):
        log.warning("sweep: there are no validation videos, so the streams are simply averaged")
        return Swept(job, trained, trained.model)

    def search(folder: Location, tell: Tell) -> None:
        from twostream.stages import sweep_cached

        sweep_cached.search(job, trained, folder, tell)

    depends_on = trained.key, recipe.model, cached_views(job)
    folder, outcomes, winner = _search(job, trained.data, depends_on, search)
    refitted = refit(job, trained)
    final = refitted or trained
    model = model_folder(job, final.key, folder.name, winner.name)
    if not (model / CARD_FILE).is_file():
        from twostream.stages.assemble import save_whole
        from twostream.stages.sweep_cached import fusion_weights

        config = recipe.override(winner.params).model
        weights = fusion_weights(job, folder, winner, refitted)
        save_whole(job, model, config, final.tasks, final.data.usable, weights)
    return Swept(job, trained, model, folder, outcomes, winner, _planned_trials(job))


def _end_to_end(job: Job) -> Swept:
    recipe = job.recipe
    check_model(job)
    data = extract(job)

    def search(folder: Location, tell: Tell) -> None:
        keys = [key for space in recipe.search_space().by_fusion.values() for key in space]
        if recipe.model.flow and not any(key.startswith(_RETRAINS_STREAMS) for key in keys):
            train_streams(job, data)  # once, rather than by all the first trials together
        job.connect()
        from twostream.stages import sweep_end_to_end

        sweep_end_to_end.search(job, folder, tell)

    videos = [data.corpus.fingerprint(part) for part in (data.usable.train, data.usable.validation)]
    depends_on = (
        videos,
        job.layers,
        [initial_weights(job, name).name for name in recipe.model.streams],
        [
            extra.fingerprint(extra.catalog.train)
            for each in job.extra_corpora.values()
            for extra in each
        ],
        {k: v for k, v in job.settings.items() if k.startswith(("model.", "train."))},
    )
    folder, outcomes, winner = _search(job, data, depends_on, search)
    winners_job = Job(recipe.for_whole_training(winner.params), tracked=False)
    trained = train(winners_job)
    model = (refit(winners_job, trained) or trained).model
    return Swept(winners_job, trained, model, folder, outcomes, winner, _planned_trials(job))


def _planned_trials(job: Job) -> int:
    return len(job.recipe.search_space().fusion_of_each_trial())


def _require_validation(catalog: Catalog) -> None:
    if not catalog.validation:
        raise InputError(
            "A sweep chooses on validation videos, and there are none; give each class more "
            "videos, raise data.validation_fraction, or set model.fusion=mean."
        )


def _search(
    job: Job, data: Extracted, depends_on: object, search: Callable[[Location, Tell], None]
) -> tuple[Location, tuple[Outcome, ...], Outcome]:
    recipe = job.recipe
    _require_validation(data.usable)
    space = recipe.search_space()
    key = fingerprint(_VERSION, depends_on, recipe.sweep, space, recipe.seed)
    folder = job.output / "sweeps" / key
    finished = folder / "finished"
    with job.run.child("sweep", "sweep", key, {"sweep.mode": recipe.sweep.mode}) as run:
        for outcome in read_outcomes(folder).values() if not run.is_logged else ():
            _log_trial(run, outcome, aloud=False)
        if not finished.is_file():
            run.open()
            search(folder, partial(_log_trial, run, aloud=True))
            finished.write_bytes(b"")
        outcomes = tuple(read_outcomes(folder).values())
        # Under a pinned fusion the baselines are there for comparison only.
        winner = choose([o for o in outcomes if not (recipe.model.fusion and o.is_baseline)])
        run.log_params(winner.params)
        run.log_metrics(winner.metrics)
    log.info("sweep: chose %s (%s)", winner.fusion, winner.name)
    return folder, outcomes, winner


def _log_trial(sweep_run: Run, outcome: Outcome, aloud: bool) -> None:
    if aloud:
        log.info(
            "sweep: %s, %s, validation log loss %.4f",
            outcome.name,
            outcome.fusion,
            outcome.log_loss,
        )
    name = outcome.name if outcome.is_baseline else f"{outcome.name} {outcome.fusion}"
    with sweep_run.child(name, "trial", params=outcome.params).backdate(outcome.seconds) as run:
        run.set_tag("fusion", outcome.fusion or "none")
        for step, epoch in enumerate(outcome.curve, start=1):
            run.log_metrics(epoch, step)
        # After the curve, so that the runs table shows the best epoch's figures.
        run.log_metrics(
            outcome.metrics | {"seconds": outcome.seconds}, len(outcome.curve) + bool(outcome.curve)
        )
