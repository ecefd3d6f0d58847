"""Running a sweep's missing trials on Ray Tune."""

import logging
import os
import uuid
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, Protocol

from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import Searcher

from twostream.cluster import process_state, session
from twostream.cluster.background import BackgroundCall
from twostream.cluster.shipping import portable
from twostream.cluster.training import STOP_SECONDS
from twostream.errors import InputError, JobError
from twostream.search.config import Params
from twostream.search.outcomes import Outcome, outcome_file, read_outcomes, trial_name
from twostream.search.proposals import Proposer
from twostream.storage import Location

log = logging.getLogger(__name__)

_MORE_EPOCHS_THAN_ANY = 10**6
_SETTINGS = {
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints a banner even when silenced
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",  # the outcomes are all that a sweep needs to go on
}


class Report(Protocol):
    def __call__(self, outcome: Outcome, epoch: int = 1) -> None:
        """It does not return if the trial is stopped early."""


Trial = Callable[[str, Params, Report], None]
"""Given a name and values, it reports its outcome, once or after each epoch."""


class _Searcher(Searcher):
    """The outcomes in the sweep's folder are all of its state, so any driver can take over."""

    def __init__(
        self, proposer: Proposer, folder: Location, on_outcome: Callable[[Outcome], None]
    ) -> None:
        super().__init__(metric="cost", mode="min")
        self._proposer, self._folder, self._on_outcome = proposer, folder, on_outcome
        saved = read_outcomes(folder)
        numbers = range(len(proposer.fusions))
        self.outcomes = {n: saved[trial_name(n)] for n in numbers if trial_name(n) in saved}
        self.waiting = [number for number in numbers if number not in self.outcomes]
        self.running: dict[str, int] = {}

    def suggest(self, trial_id: str) -> Any:
        if not self.waiting:
            return Searcher.FINISHED
        if set(self._proposer.waits_for(self.waiting[0])) & set(self.running.values()):
            return None  # Tune asks again later
        number = self.running[trial_id] = self.waiting.pop(0)
        params = self._proposer.propose(number, self.outcomes)
        return {"name": trial_name(number), "params": tuple(params.items())}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        number = self.running.pop(trial_id)
        if result and not error:
            outcome = self.outcomes[number] = Outcome.from_report(result)
            outcome_file(self._folder, outcome.name).write_json(outcome)
            self._on_outcome(outcome)

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its searcher for a restore that we never use

    def save(self, checkpoint_path: str) -> None:
        """There is nothing to save."""


def run_trials(
    trial: Trial,
    proposer: Proposer,
    folder: Location,
    on_outcome: Callable[[Outcome], None],
    *,
    cpus: float,
    at_once: int,
    grace_epochs: int | None = None,
) -> None:
    """Saves each new outcome in `folder`, and calls `on_outcome` with it.

    Each trial reserves `cpus`, which is 0 for one that only watches its own training run. With
    `grace_epochs`, ASHA stops trials that have fallen behind after that many epochs.
    """
    session.quiet("ray.tune")
    searcher = _Searcher(proposer, folder, on_outcome)
    if not searcher.waiting:
        return
    scheduler = None
    if grace_epochs is not None:
        scheduler = ASHAScheduler(
            "epoch", max_t=_MORE_EPOCHS_THAN_ANY, grace_period=grace_epochs, reduction_factor=3
        )
    resources = {"cpu": cpus} if cpus else {"memory": 1.0}  # Tune refuses an empty reservation
    trainable = tune.with_parameters(
        _TrialActor, trial=portable(trial, same_machine=session.is_embedded())
    )
    with session.scratch_for_ray() as scratch, process_state.restored(), session.plain_errors():
        os.environ.update(_SETTINGS, TUNE_MAX_PENDING_TRIALS_PG=str(at_once))
        tuner = tune.Tuner(
            tune.with_resources(trainable, resources),
            tune_config=tune.TuneConfig(
                metric="cost",
                mode="min",
                search_alg=searcher,
                scheduler=scheduler,
                num_samples=len(searcher.waiting),
                max_concurrent_trials=at_once,
                reuse_actors=scheduler
                is None,  # Tune calls no `cleanup` on an actor that it reuses
            ),
            run_config=tune.RunConfig(
                name=uuid.uuid4().hex,
                storage_path=scratch,
                failure_config=tune.FailureConfig(max_failures=2),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                verbose=0,
            ),
        )
        errors = tuner.fit().errors  # it returns normally even if every trial failed
    if searcher.waiting or searcher.running:
        raise KeyboardInterrupt  # Tune catches Ctrl-C, and returns what it has
    causes = [session.known_cause(error) or error for error in errors]
    if not searcher.outcomes:
        kind = InputError if isinstance(causes[0], InputError) else JobError
        raise kind(f"Every trial of the sweep failed: {session.last_line(causes[0])}")
    for cause in causes:
        log.warning("sweep: a trial failed: %s", session.last_line(cause))


class _TrialActor(tune.Trainable):
    """Runs a trial on a thread, one report a step.

    Tune would do that for a plain function, but would not wait for a stopped one to end its
    training run, whose cores then stay reserved.
    """

    def setup(self, config: dict[str, Any], trial: Trial) -> None:  # type: ignore[override]
        self._trial = trial
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._reports: SimpleQueue[dict[str, Any] | None] = SimpleQueue()
        self._may_go_on: SimpleQueue[bool] = SimpleQueue()
        self._latest: dict[str, Any] = {}
        name, params = new_config["name"], dict(new_config["params"])
        self._call = BackgroundCall(lambda: self._trial(name, params, self._report))
        self._call.outcome.add_done_callback(lambda _: self._reports.put(None))
        return True

    def _report(self, outcome: Outcome, epoch: int = 1) -> None:
        self._reports.put(outcome.as_report() | {"epoch": epoch})
        if not self._may_go_on.get():
            raise SystemExit

    def step(self) -> dict[str, Any]:
        if self._latest:
            self._may_go_on.put(True)
        if report := self._reports.get():
            self._latest = report
            return dict(report)
        self._call.outcome.result()
        return self._latest | {"done": True}

    def cleanup(self) -> None:
        self._may_go_on.put(False)
        self._call.ends_within(2 * STOP_SECONDS)
