"""The training loop. It runs alone, or on every worker of a torch process group."""

import math
import time
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from itertools import islice

import torch

from twostream.errors import JobError
from twostream.models.heads import CLASS_ROWS
from twostream.models.tensor_files import write_weights
from twostream.sampling.batches import Batch, BatchReader, Draw, Schedule
from twostream.sampling.views import fixed_views
from twostream.training import distributed
from twostream.training.checkpoint import Progress, ProgressWriter, resume
from twostream.training.feed import PackedExamples, Reader, feed
from twostream.training.learner import Learner
from twostream.training.optimise import set_learning_rate
from twostream.training.position import position_writer
from twostream.training.task import Epoch, Task
from twostream.training.windows import WindowReader


class Diverged(JobError):
    """Raised on every worker at once. Trying again would not help."""


def train(task: Task, device: torch.device, cpus: int = 1, workers_on_node: int = 1) -> None:
    """Train until `task.weights` exists, going on from the checkpoint if there is one."""
    phase, rank, workers = task.phase, distributed.rank(), distributed.workers()
    schedule = _schedule(task, workers)
    steps = phase.epochs * schedule.steps_per_epoch
    learner = Learner(task, schedule.batch_size, device, workers_on_node)
    progress = resume(task.checkpoint, learner)
    progress.sums = progress.sums.to(device)
    order = _BatchOrder(task, schedule, learner.micro_batch)
    numbers = range(order.number_of(progress.step), order.number_of(steps))
    batches = feed(_reader(task), order.draws, numbers, device, cpus, task.config.loaders)

    throughput = _Throughput()
    with closing(batches), ProgressWriter(task) as writer, position_writer(task, steps) as tell:
        while (step := progress.step) < steps:
            asked_at = time.monotonic()
            batch = next(batches)
            throughput.add(schedule.batch_size, waited=time.monotonic() - asked_at)
            # Seeding each step gives dropout the same masks after a resume.
            torch.manual_seed((task.seed * steps + step) * workers + rank)
            rate = set_learning_rate(learner.optimiser, phase.lr, step, steps, phase.warmup)
            progress.sums += distributed.total(learner.step(batch))
            progress.step += 1

            if progress.step % schedule.steps_per_epoch == 0:
                epoch = _training_metrics(task, progress, schedule) | {"lr": rate}
                epoch |= throughput.metrics() | learner.stream_weights()
                epoch |= _validate(task, learner, islice(batches, order.validation_batches), device)
                _end_epoch(progress, epoch, learner)
                if rank == 0:
                    writer.save_history(progress)
                throughput = _Throughput()
            if rank == 0:
                tell(progress.step)
                writer.checkpoint_if_due(learner, progress)

    if rank == 0:
        classes = task.datasets[0].classes  # Other datasets' classifiers are left behind.
        own_rows = {f"head.{name}": slice(classes) for name in CLASS_ROWS}
        best = progress.best_weights
        write_weights(task.weights, {name: best[name][own_rows.get(name, ...)] for name in best})
        task.checkpoint.delete()


def _reader(task: Task) -> Reader:
    if task.timelines:
        return WindowReader(task.timelines)
    snippets = task.inputs.values()
    sources = [replace(each.clips.only_for(snippets), cache_shards=True) for each in task.datasets]
    return BatchReader(sources, task.inputs, max(dataset.classes for dataset in task.datasets))


def _schedule(task: Task, workers: int) -> Schedule:
    phase = task.phase
    return Schedule(
        PackedExamples(task.train),
        batch_size=max(min(phase.batch_size, len(task.train)), workers),
        seed=task.seed,
        augment=task.config.augment,
        segments=task.model.segments,
        min_epoch_samples=phase.min_epoch_samples,
        balanced=phase.balanced,
    )


class _BatchOrder:
    """All that this worker reads, numbered: each epoch's steps, and then its validation."""

    def __init__(self, task: Task, schedule: Schedule, micro_batch: int) -> None:
        self._schedule, self._share = schedule, (distributed.rank(), distributed.workers())
        self._validation = PackedExamples(distributed.share_of(task.validation))
        self._views = fixed_views(task.config.validation, task.model.snippets_per_view)
        snippets_a_batch = min(micro_batch, task.phase.batch_size) * task.model.segments
        self._size = max(1, snippets_a_batch // len(self._views))
        self.validation_batches = math.ceil(len(self._validation) / self._size)

    def number_of(self, step: int) -> int:
        return step + step // self._schedule.steps_per_epoch * self.validation_batches

    def draws(self, number: int) -> list[Draw]:
        steps = self._schedule.steps_per_epoch
        epoch, within = divmod(number, steps + self.validation_batches)
        if within < steps:
            return self._schedule.draws(epoch * steps + within, *self._share)
        own = range(len(self._validation))[(within - steps) * self._size :][: self._size]
        return [Draw(self._validation[at], self._views) for at in own]


def _training_metrics(task: Task, progress: Progress, schedule: Schedule) -> Epoch:
    loss, top1 = (progress.sums / (schedule.steps_per_epoch * schedule.batch_size)).tolist()
    if not math.isfinite(loss):
        raise Diverged(f"The {task.title} loss is {loss}; lower train.{task.phase_name}.lr.")
    return {"train/loss": loss, "train/top1": top1}


def _validate(
    task: Task, learner: Learner, batches: Iterable[Batch], device: torch.device
) -> Epoch:
    if not task.validation:
        return {}
    distributed.agree_on_buffers(learner.network)
    sums = torch.zeros(2, device=device)
    for batch in batches:
        sums += learner.validate(batch)
    loss, top1 = (distributed.total(sums) / len(task.validation)).tolist()
    if not math.isfinite(loss):
        raise Diverged(f"The {task.name} validation loss is {loss}; lower train.{task.name}.lr.")
    return {"val/log_loss": loss, "val/top1": top1}


def _end_epoch(progress: Progress, epoch: Epoch, learner: Learner) -> None:
    progress.history.append(epoch)
    progress.sums.zero_()
    loss = epoch.get("val/log_loss", 0)  # with no validation, the last epoch counts as the best
    if loss <= progress.best_loss:
        state = learner.network.state_dict()
        progress.best_loss = loss
        progress.best_weights = {name: each.to("cpu", copy=True) for name, each in state.items()}


class _Throughput:
    """An epoch's throughput, without its validation."""

    def __init__(self) -> None:
        self._began, self._samples, self._waited = time.monotonic(), 0, 0.0

    def add(self, samples: int, waited: float) -> None:
        self._samples += samples
        self._waited += waited

    def metrics(self) -> Epoch:
        seconds = time.monotonic() - self._began
        return {
            "samples_per_second": self._samples / seconds,
            "data_wait_share": self._waited / seconds,
        }
