"""Find the labels that are probably wrong."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from twostream.datasets.sample import Sample
from twostream.job.job import Job
from twostream.objectives import targets_of
from twostream.stages.sweep.result import Swept
from twostream.stages.train.tasks import stream_task

if TYPE_CHECKING:
    from torch import Tensor

_MOST_CHEAP_WORK = 2e7  # samples squared times classes, which cross-validation's time follows


class Suspect(NamedTuple):
    sample: Sample
    label: str  # as it is listed; several are joined by semicolons
    suggested: str  # likewise
    probability: float  # of the suggestion, by a classifier that never saw the sample's group


def cheap_suspects(job: Job, swept: Swept) -> list[Suspect]:
    """Among training and validation samples, likeliest first; none if that would take long."""
    recipe, trained = job.recipe, swept.trained
    data = trained.data.without_validation()
    work = len(data.usable.train) ** 2 * len(data.usable.classes)
    is_convex = all(recipe.optimiser(name) == "lbfgs" for name in recipe.model.streams)
    if recipe.data.events or not is_convex or work > _MOST_CHEAP_WORK:
        return []
    import torch

    from twostream.stages.train.features import head_fitter

    tasks = [stream_task(job, trained.plan, name, [data])[1] for name in recipe.model.streams]
    logits = [head_fitter(job, trained, task)[0].held_out_logits() for task in tasks]
    samples = [example.sample for example in tasks[0].train]
    return _suspects(job, samples, torch.stack(logits).mean(0))


def _suspects(job: Job, samples: Sequence[Sample], logits: "Tensor") -> list[Suspect]:
    classes = np.array(job.dataset.catalog.classes)
    probabilities = job.objective.probabilities(logits).numpy()
    targets = targets_of([sample.labels for sample in samples], len(classes))
    if job.objective.has_thresholds:
        called = probabilities > 0.5
        sureness = np.abs(probabilities - targets).max(1)
    else:
        called = targets_of(probabilities.argmax(1)[:, None], len(classes))
        sureness = probabilities.max(1)
    found = [
        Suspect(sample, ";".join(classes[listed]), ";".join(classes[suggested]), float(sure))
        for sample, listed, suggested, sure in zip(samples, targets, called, sureness, strict=True)
        if (listed != suggested).any()
    ]
    return sorted(found, key=lambda suspect: -suspect.probability)
