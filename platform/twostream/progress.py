"""How far a job has come: the stage that it is in, and a meter for each long piece of work.

It is told in lines of the log, unless the command line has installed a reporter that draws bars.
"""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Protocol

log = logging.getLogger(__name__)

_LINE_SECONDS = 10
_NOTICEABLE_SECONDS = 2


class Update(Protocol):
    def __call__(self, done: float, note: str = "") -> None: ...


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds))).removeprefix("0:")


@dataclass(eq=False)
class Meter:
    title: str
    total: float  # It is 0 if the work cannot be measured.
    done: float = 0
    note: str = ""
    began: float = field(default_factory=lambda: time.monotonic())
    _first: tuple[float, float] | None = None  # the time and the amount of the first advance
    _ends: float | None = None

    def advance(self, done: float, note: str) -> None:
        """The rate counts from the first advance, which leaves out start-up and resumed work."""
        if done > self.done:
            now = time.monotonic()
            since, then = self._first = self._first or (now, done)
            if done > then:
                self._ends = now + (self.total - done) * (now - since) / (done - then)
        self.done, self.note = done, note

    @property
    def share(self) -> str:
        return f"{min(self.done / self.total, 1):.0%}" if self.total else ""

    @property
    def timing(self) -> str:
        """The time left, or the time so far while there is no estimate that still holds."""
        now = time.monotonic()
        if self._ends and self._ends > now:
            return f"{clock(self._ends - now)} left"
        return f"{clock(now - self.began)} so far"

    def __str__(self) -> str:
        return f"{self.title}: {', '.join(filter(None, [self.share, self.timing, self.note]))}"


@dataclass
class Plan:
    stages: Sequence[str]
    at: int = 0
    announced: int | None = None  # the last stage that had work to do
    began: float = field(default_factory=time.monotonic)


class Reporter:
    """Knows what is under way, and logs a meter's line now and then."""

    def __init__(self) -> None:
        self.plan: Plan | None = None
        self.meters: list[Meter] = []
        self._logged_at = 0.0

    def changed(self) -> None:
        """A meter has opened or closed, or a plan has begun its work or ended."""

    def advanced(self, meter: Meter) -> None:
        if time.monotonic() - max(self._logged_at, meter.began) > _LINE_SECONDS:
            self._logged_at = time.monotonic()
            log.info("%s", meter)


_reporter = Reporter()


@contextmanager
def reported_by(reporter: Reporter) -> Iterator[None]:
    global _reporter
    earlier, _reporter = _reporter, reporter
    try:
        yield
    finally:
        _reporter = earlier


@contextmanager
def plan(stages: Sequence[str]) -> Iterator[None]:
    """The plan is shown only once there is work to do, so a finished job stays quiet."""
    earlier, _reporter.plan = _reporter.plan, Plan(stages)
    try:
        yield
    finally:
        _reporter.plan = earlier
        _reporter.changed()


def reach(stage: str) -> None:
    """A plan never goes back, so the training within a sweep counts as the sweep."""
    if (current := _reporter.plan) and stage in current.stages[current.at :]:
        current.at = current.stages.index(stage)


def announce_work() -> None:
    """Name the present stage, which has turned out to have work to do."""
    if (current := _reporter.plan) and current.announced != current.at:
        if stages := current.stages:
            if current.announced is None:
                log.info("Plan: %s", ", ".join(stages))
            log.info("Stage %d of %d: %s", current.at + 1, len(stages), stages[current.at])
        current.announced = current.at
    _reporter.changed()


@contextmanager
def track(title: str, total: float) -> Iterator[Update]:
    """Gives a function to call, as often as is handy, with how much of the total is done."""
    reporter, meter = _reporter, Meter(title, total)

    def update(done: float, note: str = "") -> None:
        meter.advance(done, note)
        reporter.advanced(meter)

    reporter.meters.append(meter)
    try:
        announce_work()
        yield update
    finally:
        reporter.meters.remove(meter)
        reporter.changed()
    if (seconds := time.monotonic() - meter.began) > _NOTICEABLE_SECONDS:
        note = f", {meter.note}" if total and meter.note else ""
        log.info("%s: done in %s%s", title, clock(seconds), note)


@contextmanager
def busy(title: str) -> Iterator[None]:
    """For work whose length is not known."""
    with track(title, 0):
        yield
