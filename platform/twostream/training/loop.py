"""The training loop. It runs alone, or on every worker of a torch process group."""

import math
import time
from dataclasses import replace
from functools import partial

import torch

from twostream.errors import JobError
from twostream.models.heads import CLASS_ROWS
from twostream.models.tensor_files import write_weights
from twostream.sampling.batches import BatchReader, Draw, Schedule
from twostream.sampling.views import fixed_views
from twostream.training import distributed
from twostream.training.checkpoint import Progress, resume, save_checkpoint
from twostream.training.feed import Reader, feed
from twostream.training.learner import Learner
from twostream.training.optimise import set_learning_rate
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
    reader = _reader(task)
    draws = partial(schedule.draws, rank=rank, workers=workers)
    batches = feed(reader, draws, range(progress.step, steps), device, cpus)

    saved_at, throughput = time.monotonic(), _Throughput()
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
            loss, top1 = (progress.sums / (schedule.steps_per_epoch * schedule.batch_size)).tolist()
            if not math.isfinite(loss):
                raise Diverged(
                    f"The {task.title} loss is {loss}; lower train.{task.phase_name}.lr."
                )
            epoch = {"train/loss": loss, "train/top1": top1, "lr": rate} | throughput.metrics()
            epoch |= learner.stream_weights()
            _end_epoch(progress, epoch | _validate(task, learner, reader, device, cpus), learner)
            if rank == 0:
                task.history_file.write_json(progress.history)
            throughput = _Throughput()
        if rank == 0 and time.monotonic() - saved_at >= task.config.checkpoint_seconds:
            save_checkpoint(task.checkpoint, learner, progress)
            saved_at = time.monotonic()

    if rank == 0:
        classes = task.datasets[0].classes  # Other datasets' classifiers are left behind.
        own_rows = {f"head.{name}": slice(classes) for name in CLASS_ROWS}
        best = progress.best_weights
        write_weights(task.weights, {name: best[name][own_rows.get(name, ...)] for name in best})
        task.checkpoint.delete()


def _reader(task: Task) -> Reader:
    if task.timelines:
        return WindowReader(task.timelines)
    sources = [replace(dataset.clips, cache_shards=True) for dataset in task.datasets]
    return BatchReader(sources, task.inputs, max(dataset.classes for dataset in task.datasets))


def _schedule(task: Task, workers: int) -> Schedule:
    phase = task.phase
    return Schedule(
        task.train,
        batch_size=max(min(phase.batch_size, len(task.train)), workers),
        seed=task.seed,
        augment=task.config.augment,
        segments=task.model.segments,
        min_epoch_samples=phase.min_epoch_samples,
        balanced=phase.balanced,
    )


def _validate(
    task: Task, learner: Learner, reader: Reader, device: torch.device, cpus: int
) -> Epoch:
    if not task.validation:
        return {}
    distributed.agree_on_buffers(learner.network)
    views = fixed_views(task.config.validation, task.model.snippets_per_view)
    own = [Draw(example, views) for example in distributed.share_of(task.validation)]
    snippets_a_batch = min(learner.micro_batch, task.phase.batch_size) * task.model.segments
    size = max(1, snippets_a_batch // len(views))
    chunks = [own[start : start + size] for start in range(0, len(own), size)]
    sums = torch.zeros(2, device=device)
    for batch in feed(reader, chunks.__getitem__, range(len(chunks)), device, cpus):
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
