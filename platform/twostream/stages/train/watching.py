"""Following trainings through their files. Workers report that way, and never talk to MLflow."""

import logging
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from twostream import progress
from twostream.job.job import Step
from twostream.training.position import read_position
from twostream.training.task import Epoch, Task, kept_epoch

log = logging.getLogger(__name__)

OnEpoch = Callable[[Task, Epoch], None]


class Watcher:
    """Passes one task's epochs on to its MLflow run."""

    def __init__(self, step: Step, task: Task, on_epoch: OnEpoch | None) -> None:
        self.step, self.task, self.is_new = step, task, not step.is_done
        self.title = f"{step.kind.stage} {'temporal networks' if task.timelines else task.name}"
        self.history: list[Epoch] = []
        self._on_epoch = on_epoch

    def catch_up(self) -> None:
        for epoch in self.task.history()[len(self.history) :]:
            self.history.append(epoch)
            self.step.run.log_metrics(epoch, len(self.history))
            if self._on_epoch:
                self._on_epoch(self.task, epoch)

    def finish(self) -> None:
        self.catch_up()
        run, epochs = self.step.run, len(self.history)
        if not epochs:  # Only the weights are left of it.
            return
        at = kept_epoch(self.history)
        kept, task = self.history[at], self.task
        what = "fitted the head" if task.is_frozen else f"kept epoch {at + 1} of {epochs}"
        samples = f"{len(task.train):,} {'windows' if task.timelines else 'samples'}"
        if self.step.kind.stage == "refit":
            samples += ", validation included"
        summary = f"{what} on {samples}, with {_figures(kept)}"
        if self.is_new and not task.timelines:
            log.info("%s: %s", self.title, summary)
        run.log_metrics({"kept_epoch": at + 1})
        description = f"This training {summary}."
        if at + 1 < epochs:  # MLflow shows the last point of each curve.
            judged = {k: v for k, v in kept.items() if k.startswith(("val/", "weight/"))}
            run.log_metrics(judged, epochs + 1)
            description += " The last point of each validation curve repeats the kept epoch's."
        run.describe(description)


def follow(watchers: Sequence[Watcher], seconds: Iterator[None]) -> None:
    """The tasks train in turn while `seconds` ticks, so each one's run lasts only for its turn."""
    for title, group in groupby(watchers, lambda watcher: watcher.title):
        sharing_a_bar = list(group)
        if any(watcher.is_new for watcher in sharing_a_bar):
            _follow_on_one_bar(title, sharing_a_bar, seconds)
            continue
        for watcher in sharing_a_bar:
            with watcher.step:
                watcher.finish()
    for _ in seconds:  # The workers take a moment to end.
        pass


def _follow_on_one_bar(title: str, watchers: Sequence[Watcher], seconds: Iterator[None]) -> None:
    total = len(watchers)
    with progress.track(title, total) as update:
        for done, watcher in enumerate(watchers):
            step, task = watcher.step, watcher.task
            while not (step.is_done or read_position(task) or task.history()):
                update(done, "starting")  # Its run does not count this time.
                next(seconds, None)
            with step:
                while not step.is_done:
                    watcher.catch_up()
                    share = max(read_position(task), len(watcher.history) / task.phase.epochs)
                    which = f"network {done + 1}/{total}, " if total > 1 else ""
                    update(done + share, which + _epoch_note(watcher.history, task.phase.epochs))
                    next(seconds, None)
                watcher.finish()
        update(total)


def _epoch_note(history: Sequence[Epoch], epochs: int) -> str:
    note = f"epoch {min(len(history) + 1, epochs)}/{epochs}"
    if history:
        note += f", {_figures(history[-1])}, {history[-1]['samples_per_second']:.0f} samples/s"
    return note


def _figures(epoch: Epoch) -> str:
    validation = f", validation top-1 {epoch['val/top1']:.3f}" if "val/top1" in epoch else ""
    return f"loss {epoch['train/loss']:.3f}{validation}"
