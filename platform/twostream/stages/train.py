"""Train each stream alone, then, if the recipe asks, a fusion end to end."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

from twostream.config import fingerprint
from twostream.models.card import CARD_FILE
from twostream.models.config import ModelConfig
from twostream.stages.extract import Extracted, extract
from twostream.stages.job import Job
from twostream.stages.tasks import initial_weights, joint_task, parent_cards, stream_task
from twostream.storage import Location
from twostream.tracking.registry import log_model
from twostream.tracking.runs import Run
from twostream.training.task import Epoch, Task

log = logging.getLogger(__name__)

OnEpoch = Callable[[Task, Epoch], None]


@dataclass(frozen=True)
class Trained:
    data: Extracted
    tasks: list[Task]  # the streams', then any joint network's
    config: ModelConfig
    model: Location

    @property
    def key(self) -> str:
        return fingerprint([task.folder.name for task in self.tasks])


def train_command(job: Job) -> dict[str, Any]:
    trained = train(job)
    trained = refit(job, trained) or trained
    with job.run.child("model", "model", str(trained.model)) as run:
        log_model(run, trained.model)
    return {"model": str(trained.model), "run_id": job.run.id}


def train(job: Job, data: Extracted | None = None, on_epoch: OnEpoch | None = None) -> Trained:
    check_model(job)
    data = data or extract(job)
    tasks = train_streams(job, data, on_epoch)
    config = job.recipe.model
    if config.is_joint:
        joint = joint_task(job, data, tasks)
        if not (joint.weights.is_file() or joint.initial_weights.is_file()):
            from twostream.stages.assemble import start_joint

            start_joint(job, joint, tasks)
        _complete(job, [joint], on_epoch)
        tasks.append(joint)
    else:
        config = config.averaging()
    folder = model_folder(job, [task.folder.name for task in tasks], config)
    if not (folder / CARD_FILE).is_file():
        from twostream.stages.assemble import save_whole

        save_whole(job, folder, config, tasks, data.usable)
    return Trained(data, tasks, config, folder)


def refit(job: Job, trained: Trained) -> Trained | None:
    """The same training on the validation videos too, if the recipe asks for it."""
    if not job.recipe.train.refit:
        return None
    usable = trained.data.usable
    everything = replace(
        usable, train=tuple(sorted(usable.train + usable.validation)), validation=()
    )
    return train(job, replace(trained.data, usable=everything))


def train_streams(job: Job, data: Extracted, on_epoch: OnEpoch | None = None) -> list[Task]:
    tasks = [
        stream_task(job, name, [data, *(extract(job, extra) for extra in extras)])
        for name, extras in job.extra_corpora.items()
    ]
    _complete(job, tasks, on_epoch)
    return tasks


def model_folder(job: Job, *made_of: object) -> Location:
    return job.output / "models" / fingerprint(made_of, job.recipe.evaluate.views)


def check_model(job: Job) -> None:
    """Find a wrong backbone, missing weights or an impossible pairing before Ray starts."""
    recipe = job.recipe
    for card in parent_cards(job):
        card.refuse_trained_groups({video.group for video in job.corpus.catalog.test})
    fusions = recipe.search_space().by_fusion
    candidates = [recipe.override({"model.fusion": fusion}).model for fusion in fusions]
    initial = [initial_weights(job, name) for name in recipe.model.streams]
    checked = job.output / f"initial/checked-{fingerprint(candidates)}"
    if not all(file.is_file() for file in (checked, *initial)):
        from twostream.stages.assemble import start_streams

        start_streams(job, candidates)
        checked.write_bytes(b"")


def _complete(job: Job, tasks: Sequence[Task], on_epoch: OnEpoch | None) -> None:
    with ExitStack() as stack:
        watchers = [
            _Watcher(task, stack.enter_context(_run_for(job, task)), on_epoch) for task in tasks
        ]
        if unfinished := [task for task in tasks if not task.weights.is_file()]:
            job.connect()
            from twostream.stages.train_workers import while_training

            for _ in while_training(unfinished):
                for watcher in watchers:
                    watcher.catch_up(aloud=watcher.task in unfinished)
        for watcher in watchers:
            watcher.catch_up(aloud=watcher.task in unfinished)


def _run_for(job: Job, task: Task) -> Run:
    network = job.recipe.model.streams.get(task.name)
    params = task.phase.model_dump(mode="json") | (
        network.model_dump(mode="json") if network else {}
    )
    return job.run.child(f"train {task.name}", "train", task.folder.name, params)


class _Watcher:
    """Follows a task's history file, which is how workers report: they never talk to MLflow."""

    def __init__(self, task: Task, run: Run, on_epoch: OnEpoch | None) -> None:
        self.task, self._run, self._on_epoch, self._seen = task, run, on_epoch, 0

    def catch_up(self, aloud: bool) -> None:
        task = self.task
        if self._seen == task.phase.epochs:
            return
        for epoch in task.history()[self._seen :]:
            self._seen += 1
            self._run.log_metrics(epoch, self._seen)
            if aloud:
                log.info(
                    "train %s: epoch %d/%d, %s",
                    task.name,
                    self._seen,
                    task.phase.epochs,
                    _describe(epoch),
                )
            if self._on_epoch:
                self._on_epoch(task, epoch)


def _describe(epoch: Epoch) -> str:
    parts = [f"loss {epoch['train/loss']:.3f}", f"{epoch['samples_per_second']:.0f} samples/s"]
    if "val/top1" in epoch:
        parts.append(f"validation top-1 {epoch['val/top1']:.3f}")
    return ", ".join(parts)
