"""The training tasks of the temporal networks: one for each network and fold."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise

from twostream.config import fingerprint
from twostream.datasets.sample import Sample
from twostream.events.config import DECODING_KEYS
from twostream.job.job import Job, Step, StepKind
from twostream.objectives import EACH_STEP
from twostream.sampling.config import Example
from twostream.stages.recordings import Fold, Recordings
from twostream.stages.train.tasks import TRAINING, Trained, features_identity
from twostream.training.task import Task, TaskDataset, Timelines

_TIMELINES = StepKind("timelines", "timelines", "steps.safetensors", version=1)


def temporal_tasks(
    job: Job, streams: Trained, recordings: Recordings, folds: Sequence[Fold]
) -> list[tuple[Step, Task]]:
    recipe, config, phase = job.recipe, job.recipe.events, job.recipe.train.temporal
    videos = one_of_each_video(recordings.learned_from)
    starts = accumulate(map(recordings.step_count, videos), initial=0)
    rows = {s.video: range(*ends) for s, ends in zip(videos, pairwise(starts), strict=True)}
    learned_from = {
        "features": [features_identity(job, streams, task) for task in streams.tasks.values()],
        "recordings": fingerprint(recordings.identity(recordings.learned_from)),
        "classes": recordings.classes,
    }
    file = job.step(_TIMELINES, learned_from).folder / _TIMELINES.last_file

    # With several segments, a window would only ever be drawn from a recording's first.
    model = recipe.model.averaging().model_copy(update={"segments": 1})

    def task(name: str, number: int, fold: Fold) -> tuple[Step, Task]:
        examples = [
            Example(sample)
            for sample in fold.train
            for _ in range(math.ceil(len(recordings.labelled_steps(sample)) / config.window))
        ]
        depends_on = {
            "timelines": file.parent.name,
            "train": [sample.key for sample in fold.train],
            "network": config.changed(without=("folds", *DECODING_KEYS)),
            "phase": phase.changed(),
            "loss_code": job.code_of(phase.loss),
            "precision": recipe.train.precision,
            "seed": (recipe.seed, number),
        }
        params = phase.model_dump(mode="json") | {"samples": len(examples), "fold": number + 1}
        step = job.step(TRAINING, depends_on, f"{name}-temporal-{number + 1}", params)
        return (
            step,
            Task(
                name=name,
                folder=step.folder,
                initial_weights=(),
                model=model,
                config=recipe.train,
                seed=recipe.seed * len(folds) + number,
                datasets=[TaskDataset(recordings.data.clips, EACH_STEP, recordings.classes)],
                train=examples,
                validation=(),  # The held-out recordings are the sweep's, so they choose no epoch.
                timelines=Timelines(file, rows, config, number),
            ),
        )

    candidates = (recipe.override({"model.fusion": f}).model for f in streams.plan.space.by_fusion)
    names = dict.fromkeys(name for each in candidates for name in each.temporal_networks)
    return [task(name, number, fold) for name in names for number, fold in enumerate(folds)]


def one_of_each_video(samples: Sequence[Sample]) -> list[Sample]:
    return list({sample.video: sample for sample in samples}.values())
