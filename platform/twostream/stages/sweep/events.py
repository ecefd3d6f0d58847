"""A sweep over the fusion and the decoding of events, on the held-out recordings' scores."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from twostream.datasets.annotation import Annotation
from twostream.datasets.sample import Sample
from twostream.events import metrics
from twostream.events.config import ClassTraits
from twostream.events.decoding import find_events
from twostream.job.job import Job
from twostream.models.temporal import with_fusion
from twostream.objectives import EACH_STEP
from twostream.recipes.recipe import Recipe
from twostream.sampling.dense import CHUNK_STEPS
from twostream.search.config import Params
from twostream.search.outcomes import Outcome
from twostream.stages.recordings import Recordings
from twostream.stages.sweep.cached import run_quick_trials
from twostream.stages.train.tasks import Trained
from twostream.stages.train.timelines import recording_features, trained_networks
from twostream.storage import Location


class _HeldOut(NamedTuple):
    sample: Sample
    annotation: Annotation
    seconds: float
    steps: range  # the sample's own
    logits: dict[str, np.ndarray]  # [steps,classes], by networks that did not train on it


@dataclass(frozen=True)
class _Trial:
    recipe: Recipe
    held_out: Sequence[_HeldOut]
    traits: Sequence[ClassTraits]

    def outcome(self, name: str, params: Params) -> Outcome:
        began, recipe = time.monotonic(), self.recipe.override(params)
        config, model, compared, losses = recipe.events, recipe.model, [], []
        for sample, annotation, seconds, steps, by_network in self.held_out:
            tensors = {network: torch.tensor(each) for network, each in by_network.items()}
            *_, logits = with_fusion(model, tensors).values()
            found = find_events(logits.numpy(), seconds, config, self.traits)
            compared.append(
                metrics.compare(sample, annotation, found, seconds, config.step, len(self.traits))
            )
            targets = torch.from_numpy(compared[-1].true_steps)
            losses.append(EACH_STEP.log_loss(logits[steps][:, None], targets[:, None]))
        return Outcome(
            name=name,
            params=params,
            log_loss=torch.cat(losses).mean().item(),
            event_scores=metrics.choosing_metrics(compared),
            rgb_weight=model.rgb_weight if model.flow and model.fusion != "concat" else None,
            seconds=time.monotonic() - began,
        )


def search_events(
    job: Job, trained: Trained, folder: Location, on_outcome: Callable[[Outcome], None]
) -> None:
    recordings = Recordings(trained.data, job.recipe.events)
    held_out = list(_held_out(job, trained, recordings))
    trial = _Trial(job.recipe.without_secrets(), held_out, recordings.traits)
    run_quick_trials(job, trained.plan.space, trial.outcome, folder, on_outcome)


def _held_out(job: Job, trained: Trained, recordings: Recordings) -> Iterator[_HeldOut]:
    features, widths = recording_features(job, trained, recordings, recordings.learned_from)
    for number, fold in enumerate(trained.folds):
        tasks = [t for t in trained.temporal if t.timelines and t.timelines.fold == number]
        networks = trained_networks(tasks, widths, recordings.classes)
        for sample in fold.held_out:
            logits = networks.logits(features[sample.video].split(CHUNK_STEPS))
            yield _HeldOut(
                sample,
                recordings.annotation(sample),
                recordings.seconds(sample),
                recordings.own_steps(sample),
                {name: each.numpy() for name, each in logits.items()},
            )
