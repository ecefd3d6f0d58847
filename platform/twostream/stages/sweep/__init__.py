"""Choose a fusion on held-out training videos, and save the winner as a whole model."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from twostream import progress
from twostream.datasets.sample import Sample
from twostream.errors import InputError
from twostream.job.dataset import in_content_order
from twostream.job.job import Job, StepKind
from twostream.search.outcomes import Outcome, choose, read_outcomes, why_chosen
from twostream.search.space import Space
from twostream.stages.extract import extract, with_extra_data
from twostream.stages.saving import ChosenFusion, final_model, unfitted
from twostream.stages.sweep.result import Search, Swept
from twostream.stages.sweep.trials import following_trials, log_choice, log_trial
from twostream.stages.train import train, train_streams
from twostream.stages.train.plan import feature_views, plan_model
from twostream.stages.train.tasks import stream_task
from twostream.storage import Location
from twostream.tracking.registry import log_model

if TYPE_CHECKING:
    from twostream.stages.sweep.cached import FusionSearch

log = logging.getLogger(__name__)

SWEEP = StepKind("sweep", "sweeps", "finished", version=2)
_CROSS_VALIDATE_BELOW = 1000  # validation samples; a set this large is no longer mostly noise
_RETRAINS_STREAMS = ("data.", "flow.", "model.rgb.", "model.flow.", "train.rgb.", "train.flow.")

OnOutcome = Callable[[Outcome], None]


def sweep(job: Job) -> Swept:
    by_mode = {"cached": _cached, "end_to_end": _end_to_end}[job.recipe.sweep.mode]
    swept = _events(job) if job.recipe.data.events else by_mode(job)

    def log_result() -> None:
        job.run.set_tag("fusion", swept.fusion or "none")
        chosen = swept.search.winner.params if swept.search else {}
        job.run.log_params(job.recipe.flat() | chosen | {"model.fusion": swept.fusion})
        log_model(job.run, swept.model.folder, register_as=job.recipe.name)

    job.run.once(swept.model.identity, log_result)
    return swept


def _cached(job: Job) -> Swept:
    """Fusions are tried on the features of the finished streams."""
    recipe, model = job.recipe, job.recipe.model
    all_frozen = all(map(recipe.is_frozen, model.streams))
    if model.fusion_spec.needs_validation and not (model.is_joint or all_frozen):
        _require_validation(job.dataset.catalog.validation)  # now, rather than after training
    trained = train(job)
    usable = trained.data.usable
    # Frozen streams' heads are refitted in moments, so a small dataset is cross-validated whole.
    cross_validates = all_frozen and len(usable.validation) < _CROSS_VALIDATE_BELOW
    held_out = in_content_order(
        _in_shared_classes(usable.validation + usable.train)
        if cross_validates
        else usable.validation
    )
    if model.is_joint or model.flow is None or not (held_out or model.fusion_spec.needs_validation):
        if not (held_out or model.is_joint or model.flow is None):
            log.warning("sweep: there are no validation videos, so the streams are simply averaged")
        return Swept(job, trained, final_model(job, trained, unfitted(job)))

    def fusion_search() -> "FusionSearch":
        from twostream.stages.sweep.cached import FusionSearch

        return FusionSearch(job, trained, held_out, cross_validates)

    depends_on = {
        "streams": trained.identity,
        "views": feature_views(recipe).changed(),
        "augment": recipe.train.augment.changed(),
    }
    found = _search(
        job, trained.plan.space, held_out, depends_on, lambda *where: fusion_search().run(*where)
    )
    winner = found.winner
    fusion = ChosenFusion(
        recipe.override(winner.params).model,
        (found.folder.name, winner.name),
        lambda final: fusion_search().fit_winner(winner, final),
    )
    return Swept(job, trained, final_model(job, trained, fusion), found)


def _events(job: Job) -> Swept:
    """Fusions and decodings are tried on the scores of the finished temporal networks."""
    recipe, trained = job.recipe, train(job)

    def search(folder: Location, on_outcome: OnOutcome) -> None:
        from twostream.stages.sweep.events import search_events

        search_events(job, trained, folder, on_outcome)

    held_out = [sample for fold in trained.folds for sample in fold.held_out]
    depends_on = {"networks": trained.identity, "events": recipe.events.changed()}
    found = _search(job, trained.plan.space, held_out, depends_on, search)
    chosen = recipe.override(found.winner.params)
    fusion = ChosenFusion(chosen.model, events=chosen.events)
    return Swept(job, trained, final_model(job, trained, fusion), found)


def _end_to_end(job: Job) -> Swept:
    """Each trial trains its fusion together with both streams."""
    recipe, plan = job.recipe, plan_model(job)
    progress.reach("extract")
    data = extract(job)

    def search(folder: Location, on_outcome: OnOutcome) -> None:
        from twostream.stages.sweep.end_to_end import run_trainings

        keys = [key for space in plan.space.by_fusion.values() for key in space]
        if recipe.model.flow and not any(key.startswith(_RETRAINS_STREAMS) for key in keys):
            train_streams(job, plan, data)  # on all workers, while no trial can start anyway
        run_trainings(job, folder, on_outcome)

    streams = [
        stream_task(job, plan, name, with_extra_data(job, data, name))[0]
        for name in recipe.model.streams
    ]
    depends_on = {
        "streams": [step.folder.name for step in streams],
        "phase": recipe.train.fused.changed(),
        "training": (recipe.train.augment.changed(), recipe.train.validation.changed()),
        "batches": (recipe.train.micro_batch, recipe.train.batch_norm_shards),
    }
    found = _search(job, plan.space, data.usable.validation, depends_on, search)
    winners_job = Job(job.given.for_whole_training(found.winner.params), tracked=False)
    trained = train(winners_job)
    return Swept(
        winners_job, trained, final_model(winners_job, trained, unfitted(winners_job)), found
    )


def _in_shared_classes(samples: Sequence[Sample]) -> list[Sample]:
    """A class that only one group has cannot be recognised while that group is held out."""
    groups = Counter(
        label for _, label in {(s.group, label) for s in samples for label in s.labels}
    )
    return [sample for sample in samples if any(groups[label] > 1 for label in sample.labels)]


def _require_validation(samples: Sequence[Sample]) -> None:
    if not samples:
        raise InputError(
            "A sweep chooses on validation videos, and there are none; give each class more "
            "videos, raise data.validation_fraction, or set model.fusion=mean."
        )


def _search(
    job: Job,
    space: Space,
    held_out: Sequence[Sample],
    depends_on: Mapping[str, object],
    run_trials: Callable[[Location, OnOutcome], None],
) -> Search:
    recipe, groups = job.recipe, [sample.group for sample in held_out]
    _require_validation(held_out)
    depends_on = {
        **depends_on,
        "held_out": [(sample.id, sample.group) for sample in held_out],
        "classes": job.dataset.catalog.classes,
        "fusion": recipe.model.changed(without=("rgb", "flow")),
        "space": space,
        "sweep": recipe.sweep.changed(without=("space",)),
        "loss": recipe.train.fused.loss,
        "code": job.plugin_digests,
        "seed": recipe.seed,
    }
    with job.step(SWEEP, depends_on, params={"sweep.mode": recipe.sweep.mode}) as step:
        trials, is_new = len(space.fusion_of_each_trial()), not step.is_done
        earlier = list(read_outcomes(step.folder).values())
        for outcome in earlier if not step.run.is_logged else ():
            log_trial(step.run, outcome)
        if is_new:
            job.expect_work()
            with following_trials(step.run, earlier, trials) as on_outcome:
                run_trials(step.folder, on_outcome)
            (step.folder / SWEEP.last_file).write_bytes(b"")
        outcomes, is_pinned = tuple(read_outcomes(step.folder).values()), bool(recipe.model.fusion)
        # Under a pinned fusion the baselines are there for comparison only.
        winner = choose([each for each in outcomes if not (is_pinned and each.is_baseline)], groups)
        job.why_chosen = why = why_chosen(winner, outcomes, is_pinned)
        log_choice(step.run, winner, why)
    if is_new:
        log.info("sweep: %s", why)
    return Search(step.folder, outcomes, winner, trials, groups, why)
