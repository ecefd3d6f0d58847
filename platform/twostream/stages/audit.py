"""Find the labels that are probably wrong, by classifiers that never saw a sample's group."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

import torch
from torch import Tensor

from twostream.datasets.sample import Sample
from twostream.errors import InputError
from twostream.job.job import Job
from twostream.objectives import targets_of
from twostream.recipes.recipe import Recipe
from twostream.stages.duplicates import Duplicate, near_duplicates
from twostream.stages.extract import Extracted, extract
from twostream.stages.sweep.result import Swept
from twostream.stages.train.features import head_fitter, stream_features
from twostream.stages.train.plan import ModelPlan, plan_model
from twostream.stages.train.tasks import Trained, stream_task
from twostream.training.cached import CachedFeatures
from twostream.training.fit_head import HeadFitter

_MOST_CHEAP_WORK = 2e7  # samples squared times classes, which cross-validation's time follows


class Suspect(NamedTuple):
    sample: Sample
    label: str  # as it is listed; several are joined by semicolons
    suggested: str  # likewise
    probability: float  # of the suggestion, by a classifier that never saw the sample's group

    def summary(self) -> dict[str, Any]:
        about = {"label": self.label, "suggested": self.suggested, "probability": self.probability}
        return {"video": self.sample.id} | about


@dataclass(frozen=True)
class Audit:
    samples: int
    suspects: list[Suspect]  # among the training and validation samples
    test_suspects: list[Suspect]
    duplicates: list[Duplicate]
    notes: list[str]

    def summary(self) -> dict[str, Any]:
        return {
            "samples": self.samples,
            "suspects": [each.summary() for each in self.suspects],
            "test_suspects": [each.summary() for each in self.test_suspects],
            "duplicates": [each._asdict() for each in self.duplicates],
            "notes": self.notes,
        }


def with_frozen_streams(recipe: Recipe) -> tuple[Recipe, list[str]]:
    """The recipe as it is audited, and sentences on what was changed.

    A fine-tuned network learns wrong labels by heart, and would need a training for each fold.
    """
    if recipe.data.events:
        raise InputError(
            "audit judges the labels of clips, and this recipe finds events. To audit each listed "
            "event as a clip, run `twostream audit clips` with the same data.videos and splits."
        )
    changes: dict[str, Any] = {"evaluate.model": None}
    notes = []
    for name, stream in recipe.model.streams.items():
        if recipe.is_frozen(name):
            continue
        # Nothing is searched, so no tokens need to be cached for a fusion.
        changes |= {"sweep": {"views": recipe.sweep.views}, "model.end_to_end": False}
        changes |= {"model.fusion": "mean" if recipe.model.flow else None}
        if getattr(stream, "network", None):
            changes |= {"model.flow": None, "model.fusion": None}
            notes.append("The flow stream learns its own flow, so only the RGB stream was used.")
            continue
        changes |= {f"train.{name}": {"layers": "head"}, f"model.{name}.head": "linear"}
        notes.append(
            f"The {name} stream starts from scratch, so its features are an untrained network's; "
            "`twostream audit clips` has better ones."
            if stream.weights == "scratch"
            else f"The {name} stream's pretrained backbone was used frozen, without fine-tuning."
        )
    return recipe.override(changes), notes


def audit(job: Job, notes: Sequence[str] = ()) -> Audit:
    """The job's streams are frozen. No test sample has any effect on `suspects`."""
    plan, data = plan_model(job), extract(job)
    untrained, usable = _untrained(job, plan, data), data.usable
    seen = [example.sample for example in untrained.tasks["rgb"].train]
    samples = [*seen, *usable.test]
    streams = {
        name: stream_features(job, untrained, task, samples)
        for name, task in untrained.tasks.items()
    }
    features = CachedFeatures.of(streams, samples, len(usable.classes))
    train, test = features.only(slice(len(seen))), features.only(slice(len(seen), None))
    fitters = [HeadFitter(task, train) for task in untrained.tasks.values()]
    suspects, scale, unjudged = _cross_validate(job, fitters)
    test_suspects = []
    if usable.test:
        logits = torch.stack([each.logits(each.fit(), test) for each in fitters]).sum(0)
        test_suspects = _suspects(job, usable.test, scale * logits)
    if unjudged:
        notes = [
            *notes,
            f"{len(unjudged):,} samples, such as {unjudged[0].id}, were not judged, since their "
            "class has too few groups to be learned without theirs.",
        ]
    duplicates = near_duplicates(usable, samples, streams)
    return Audit(len(samples), suspects, test_suspects, duplicates, list(notes))


def cheap_suspects(job: Job, swept: Swept) -> list[Suspect]:
    """Among training and validation samples, likeliest first; none if that would take long."""
    recipe, usable = job.recipe, swept.trained.data.usable
    work = len(usable.train + usable.validation) ** 2 * len(usable.classes)
    is_convex = all(recipe.optimiser(name) == "lbfgs" for name in recipe.model.streams)
    if recipe.data.events or not is_convex or work > _MOST_CHEAP_WORK:
        return []
    untrained = _untrained(job, swept.trained.plan, swept.trained.data)
    fitters = [head_fitter(job, untrained, task)[0] for task in untrained.tasks.values()]
    return _cross_validate(job, fitters)[0]


def _untrained(job: Job, plan: ModelPlan, data: Extracted) -> Trained:
    """The tasks of heads on all training and validation samples. None of them is saved."""
    data = data.without_validation()
    tasks = {name: stream_task(job, plan, name, [data])[1] for name in job.recipe.model.streams}
    return Trained(plan, data, tasks)


def _cross_validate(
    job: Job, fitters: Sequence[HeadFitter]
) -> tuple[list[Suspect], float, list[Sample]]:
    """The suspects, the factor that calibrates the streams' summed logits, and the unjudged."""
    samples, features = [example.sample for example in fitters[0].task.train], fitters[0].features
    targets, folds = features.own_targets, features.folds
    counts = torch.zeros(int(folds.max()) + 1, targets.shape[1]).index_add(
        0, folds, targets.float()
    )
    is_learned = (counts.sum(0) > counts)[folds]  # [N,classes], without each sample's fold
    judged = (is_learned | ~targets).all(1)
    unjudged = list(compress(samples, (~judged).tolist()))
    if not judged.any():
        return [], 1, unjudged
    logits = torch.stack([each.held_out_logits() for each in fitters]).sum(0)[judged]
    scale = job.objective.fit_scale(logits, targets[judged])
    return _suspects(job, list(compress(samples, judged.tolist())), scale * logits), scale, unjudged


def _suspects(job: Job, samples: Sequence[Sample], logits: Tensor) -> list[Suspect]:
    """The samples whose labels the logits [N,classes] contradict, the surest first."""
    classes, probabilities = (
        job.dataset.catalog.classes,
        job.objective.probabilities(logits.double()),
    )
    targets = torch.from_numpy(targets_of([sample.labels for sample in samples], len(classes)))
    if job.objective.has_thresholds:  # Its surest correction speaks for a sample.
        called, sureness = probabilities > 0.5, (probabilities - targets.double()).abs().amax(1)
    else:
        sureness = probabilities.amax(1)
        is_contradicted = sureness > probabilities[targets]
        best = torch.zeros_like(targets).scatter(1, probabilities.argmax(1, keepdim=True), True)
        called = torch.where(is_contradicted[:, None], best, targets)

    def names(row: Tensor) -> str:
        return ";".join(compress(classes, row.tolist()))

    found = [
        Suspect(samples[at], names(targets[at]), names(called[at]), sureness[at].item())
        for at in (called != targets).any(1).nonzero()[:, 0].tolist()
    ]
    return sorted(found, key=lambda suspect: -suspect.probability)
