"""Recordings' dense features from the pass over videos, and the networks trained on them."""

from collections.abc import Callable, Sequence
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from twostream.datasets.sample import Sample
from twostream.job.job import Job
from twostream.models.temporal import TemporalNetworks
from twostream.models.tensor_files import merge_weights, write_weights
from twostream.sampling.dense import CHUNK_STEPS, Dense
from twostream.stages.recordings import Recordings
from twostream.stages.train.features import stream_features
from twostream.stages.train.tasks import Trained, dense_sampling
from twostream.stages.train.temporal import one_of_each_video
from twostream.storage import Location
from twostream.training.hardware import seeded
from twostream.training.task import Task

ByVideo = dict[str, Tensor]
"""Each recording's features [steps,D], by video id."""


def recording_features(
    job: Job, trained: Trained, recordings: Recordings, samples: Sequence[Sample]
) -> tuple[ByVideo, dict[str, int]]:
    """Of the samples' whole videos, with the width of each stream's share."""
    widths = {}

    def compute(chunks: Sequence[Sample]) -> Tensor:
        streams = {n: stream_features(job, trained, t, chunks) for n, t in trained.tasks.items()}
        widths.update({name: each.widths.pooled for name, each in streams.items()})
        return torch.cat([each.pooled for each in streams.values()], dim=-1)

    return by_chunks(dense_sampling(job, trained.data), recordings, samples, compute), widths


def by_chunks(
    dense: Dense,
    recordings: Recordings,
    samples: Sequence[Sample],
    compute: Callable[[Sequence[Sample]], Tensor],
) -> ByVideo:
    """`compute` gives features [chunks,CHUNK_STEPS,D], padded where a recording ends."""
    videos = one_of_each_video(samples)
    chunks = [dense.chunks(sample, recordings.step_count(sample)) for sample in videos]
    steps = compute([chunk for own in chunks for chunk in own]).flatten(0, 1)
    firsts = accumulate((CHUNK_STEPS * len(own) for own in chunks), initial=0)
    return {
        sample.video: steps[first : first + recordings.step_count(sample)]
        for sample, first in zip(videos, firsts, strict=False)
    }


def write_timelines(job: Job, trained: Trained, recordings: Recordings, file: Location) -> None:
    samples = recordings.learned_from
    features, widths = recording_features(job, trained, recordings, samples)
    targets = np.concatenate([recordings.targets(each) for each in one_of_each_video(samples)])
    # A recording that is split in time has test steps too, which must not count.
    own = torch.cat([features[sample.video][recordings.own_steps(sample)] for sample in samples])
    # A feature that hardly varies in training must not have its noise magnified.
    deviations = own.std(0, correction=0).split(list(widths.values()))
    floored = [each.clamp(min=0.1 * each.square().mean().sqrt() + 1e-6) for each in deviations]
    tensors = {
        "features": torch.cat([each.clamp(-6e4, 6e4).half() for each in features.values()]),
        "targets": torch.from_numpy(targets),
        "mean": own.mean(0),
        "std": torch.cat(floored),
        "widths": torch.tensor(list(widths.values())),
    }
    write_weights(file, tensors)


def trained_networks(
    tasks: Sequence[Task], widths: dict[str, int], classes: int
) -> TemporalNetworks:
    """The finished tasks' networks, which must be of the same folds under each name."""
    by_name = {task.name: [own for own in tasks if own.name == task.name] for task in tasks}
    assert tasks[0].timelines is not None
    with seeded(0):
        folds = len(by_name["rgb"])
        networks = TemporalNetworks(by_name, folds, widths, classes, tasks[0].timelines.config)
    files = [
        (f"{name}.{number}.", task.weights)
        for name, own in by_name.items()
        for number, task in enumerate(own)
    ]
    networks.load_state_dict(merge_weights(files))
    return networks
