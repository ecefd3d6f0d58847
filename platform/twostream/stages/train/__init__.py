"""Train each stream alone, then any fusion that is trained end to end, or temporal networks."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace

from twostream.job.job import Job, Step
from twostream.stages.extract import Extracted, extract, with_extra_data
from twostream.stages.recordings import Recordings
from twostream.stages.train.plan import ModelPlan, plan_model
from twostream.stages.train.tasks import Trained, joint_task, stream_task
from twostream.stages.train.temporal import temporal_tasks
from twostream.training.task import Epoch, Task

log = logging.getLogger(__name__)

OnEpoch = Callable[[Task, Epoch], None]


def train(job: Job, on_epoch: OnEpoch | None = None) -> Trained:
    plan = plan_model(job)  # A wrong backbone is found before any extraction.
    return (_train_for_events if job.recipe.data.events else _train_on)(
        job, plan, extract(job), on_epoch
    )


def refit(job: Job, trained: Trained) -> Trained:
    """The same training on the validation videos too, if the recipe asks for it."""
    if not (job.recipe.train.refit and trained.data.usable.validation):
        return trained
    log.info("train: refitting on the training and validation videos together")
    return _train_on(job, trained.plan, trained.data.without_validation())


def train_streams(
    job: Job, plan: ModelPlan, data: Extracted, on_epoch: OnEpoch | None = None
) -> Trained:
    steps = [
        stream_task(job, plan, name, with_extra_data(job, data, name))
        for name in job.recipe.model.streams
    ]
    trained = Trained(plan, data, {task.name: task for _, task in steps})
    _complete(job, trained, steps, on_epoch)
    return trained


def _train_on(
    job: Job, plan: ModelPlan, data: Extracted, on_epoch: OnEpoch | None = None
) -> Trained:
    trained = train_streams(job, plan, data, on_epoch)
    if job.recipe.model.is_joint:
        step, task = joint_task(job, trained)
        trained = Trained(plan, data, trained.tasks | {"fused": task})
        _complete(job, trained, [(step, task)], on_epoch)
    return trained


def _train_for_events(
    job: Job, plan: ModelPlan, data: Extracted, on_epoch: OnEpoch | None
) -> Trained:
    """Fine-tune the streams that are not frozen, and train temporal networks on their features."""
    recipe, recordings = job.recipe, Recordings(data, job.recipe.events)
    # A fine-tuned stream knows its training recordings too well for them to be held out later.
    folds = recordings.folds(cross_validates=all(map(recipe.is_frozen, recipe.model.streams)))
    steps = []
    for name in recipe.model.streams:
        own = data if recipe.is_frozen(name) else recordings.as_spans(folds[0])
        steps.append(stream_task(job, plan, name, with_extra_data(job, own, name)))
    streams = Trained(plan, data, {task.name: task for _, task in steps})
    _complete(job, streams, [(step, task) for step, task in steps if not task.is_frozen], on_epoch)

    steps = temporal_tasks(job, streams, recordings, folds)
    for step, task in steps:
        if not step.is_done and task.timelines and not task.timelines.file.is_file():
            from twostream.stages.train.timelines import write_timelines

            write_timelines(job, streams, recordings, task.timelines.file)
    _complete(job, streams, steps, on_epoch)
    return replace(streams, temporal=[task for _, task in steps], folds=folds)


def _complete(
    job: Job, trained: Trained, steps: Sequence[tuple[Step, Task]], on_epoch: OnEpoch | None
) -> None:
    """Frozen streams' heads are fitted here. The other networks share one group of workers."""
    for step, task in steps:
        if task.is_frozen:
            with step:
                watcher = _Watcher(step, task, on_epoch)
                if not step.is_done:
                    from twostream.stages.train.features import fit_frozen_head

                    fit_frozen_head(job, trained, task)
                watcher.catch_up()
    with ExitStack() as runs:
        watchers = [
            _Watcher(runs.enter_context(s), t, on_epoch) for s, t in steps if not t.is_frozen
        ]
        if unfinished := [task for step, task in steps if not step.is_done]:
            for _ in _while_training(job, unfinished):
                for watcher in watchers:
                    watcher.catch_up()
        for watcher in watchers:
            watcher.catch_up()


def _while_training(job: Job, tasks: Sequence[Task]) -> Iterator[None]:
    job.connect()
    from twostream.cluster.locks import exclusive
    from twostream.cluster.training import while_training

    if not job.is_trial:
        yield from while_training(tasks)
        return
    for task in tasks:  # Trials that run side by side may need the very same stream.
        with exclusive(str(task.folder)):
            if not task.weights.is_file():
                yield from while_training([task])


class _Watcher:
    """Follows a task's history file, which is how workers report: they never talk to MLflow."""

    def __init__(self, step: Step, task: Task, on_epoch: OnEpoch | None) -> None:
        self._task, self._run, self._on_epoch = task, step.run, on_epoch
        self._seen, self._is_new = 0, not step.is_done

    def catch_up(self) -> None:
        task = self._task
        if self._seen == task.phase.epochs:
            return
        for epoch in task.history()[self._seen :]:
            self._seen += 1
            self._run.log_metrics(epoch, self._seen)
            if self._is_new:
                log.info("train %s: %s", task.title, self._describe(epoch))
            if self._on_epoch:
                self._on_epoch(task, epoch)

    def _describe(self, epoch: Epoch) -> str:
        figures = ["fitted its head", f"loss {epoch['train/loss']:.3f}"]
        if not self._task.is_frozen:
            figures[0] = f"epoch {self._seen}/{self._task.phase.epochs}"
            figures.append(f"{epoch['samples_per_second']:.0f} samples/s")
        if "val/top1" in epoch:
            figures.append(f"validation top-1 {epoch['val/top1']:.3f}")
        return ", ".join(figures)
