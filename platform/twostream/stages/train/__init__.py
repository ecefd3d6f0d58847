"""Train each stream alone, then any fusion that is trained end to end, or temporal networks."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace

from twostream import progress
from twostream.job.job import Job, Step
from twostream.stages.extract import Extracted, extract, with_extra_data
from twostream.stages.recordings import Recordings
from twostream.stages.train.plan import ModelPlan, plan_model
from twostream.stages.train.tasks import Trained, joint_task, stream_task
from twostream.stages.train.temporal import temporal_tasks
from twostream.stages.train.watching import OnEpoch, Watcher, follow
from twostream.training.task import Task


def train(job: Job, on_epoch: OnEpoch | None = None) -> Trained:
    plan = plan_model(job)  # A wrong backbone is found before any extraction.
    progress.reach("extract")
    data = extract(job)
    progress.reach("train")
    return (_train_for_events if job.recipe.data.events else _train_on)(job, plan, data, on_epoch)


def refit(job: Job, trained: Trained) -> Trained:
    """The same training on the validation videos too, if the recipe asks for it."""
    if not (job.recipe.train.refit and trained.data.usable.validation):
        return trained
    progress.reach("refit")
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
    watchers = [Watcher(step, task, on_epoch) for step, task in steps]
    for watcher in watchers:
        if watcher.task.is_frozen:
            with watcher.step:
                if watcher.is_new:
                    with progress.busy(watcher.title):
                        from twostream.stages.train.features import fit_frozen_head

                        fit_frozen_head(job, trained, watcher.task)
                watcher.finish()
    on_workers = [watcher for watcher in watchers if not watcher.task.is_frozen]
    with closing(_while_training(job, [w.task for w in on_workers if w.is_new])) as seconds:
        follow(on_workers, seconds)


def _while_training(job: Job, tasks: Sequence[Task]) -> Generator[None, None, None]:
    if not tasks:
        return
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
