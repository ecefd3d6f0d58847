"""The training features that a classifier is saved with, and the threshold of `unknown`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from twostream.datasets.sample import Sample
from twostream.job.dataset import in_content_order
from twostream.job.job import Job
from twostream.models.novelty import Familiar, embeddings, fit_threshold
from twostream.stages.train.features import stream_features
from twostream.stages.train.tasks import Trained

_MOST_REFERENCES, _MOST_HELD_OUT = 4096, 1000


def fit_familiar(job: Job, trained: Trained, final: Trained) -> Familiar | None:
    """`final` is `trained`, or its refit. It is None if no sample has a fair neighbour."""
    is_frozen = all(map(job.recipe.is_frozen, job.recipe.model.streams))
    # A fine-tuned backbone has pulled its training samples together, so only validation samples
    # show how far off a new one lies. Once it is refitted, the backbone before has to show that.
    judged = final if is_frozen else trained
    train, validation = judged.data.usable.train, judged.data.usable.validation
    pool = validation if validation and not is_frozen else train + validation
    known, held_out = _references(judged), in_content_order(pool)[:_MOST_HELD_OUT]
    embedded = _embed(job, judged, [*known, *held_out])
    references = embedded[: len(known)]
    threshold = fit_threshold(embedded[len(known) :], references, are_related(held_out, known))
    if threshold is None:
        return None
    if judged is not final:
        references = _embed(job, final, _references(final))
    return Familiar(references, threshold)


def _references(trained: Trained) -> list[Sample]:
    """Where not all fit, the classes take turns, and within a class its groups do."""
    samples = in_content_order(trained.data.usable.train)
    for kind in (lambda s: (s.labels, s.group), lambda s: s.labels):
        seen: Counter[object] = Counter()
        turns = []
        for each in map(kind, samples):
            turns.append(seen[each])
            seen[each] += 1
        samples = [samples[at] for at in np.argsort(turns, kind="stable")]
    return samples[:_MOST_REFERENCES]


def _embed(job: Job, trained: Trained, samples: Sequence[Sample]) -> Tensor:
    """A frozen stream's features are cached already. The others' are computed without tokens."""
    plain = replace(trained, plan=replace(trained.plan, token_fusions=[]))
    encoded = {}
    for name in job.recipe.model.streams:
        task = trained.tasks[name]
        encoded[name] = stream_features(job, trained if task.is_frozen else plain, task, samples)
    return embeddings(encoded)


def are_related(held_out: Sequence[Sample], known: Sequence[Sample]) -> Tensor:
    """[N,R]: whether two samples share a group or their frames.

    A single group cannot be held out from itself, so then only the frames count.
    """

    def same(field: str) -> Tensor:
        names = [getattr(sample, field) for sample in (*held_out, *known)]
        numbers = torch.from_numpy(np.unique(names, return_inverse=True)[1])
        return numbers[: len(held_out), None] == numbers[len(held_out) :]

    in_one_group = same("group")
    return same("key") if in_one_group.all() else same("key") | in_one_group
