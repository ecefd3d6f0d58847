"""Showing a sweep's trials as they end, on the progress display and in MLflow."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from twostream import progress
from twostream.search.outcomes import Outcome
from twostream.tracking.runs import Run


@contextmanager
def following_trials(
    sweep_run: Run, earlier: Sequence[Outcome], trials: int
) -> Iterator[Callable[[Outcome], None]]:
    """Gives the function to call with each new outcome."""
    outcomes = list(earlier)
    with progress.track("sweep", trials) as update:

        def on_outcome(outcome: Outcome) -> None:
            log_trial(sweep_run, outcome)
            outcomes.append(outcome)
            done = sum(not each.is_baseline for each in outcomes)
            best = min(outcomes, key=lambda each: each.cost)
            score = f"mean F1 {1 - best.cost:.3f}" if best.event_scores else f"loss {best.cost:.3f}"
            update(done, f"{done}/{trials} trials, best {score} ({_fusion(best)})")

        yield on_outcome


def log_trial(sweep_run: Run, outcome: Outcome) -> None:
    with _run_of(sweep_run, outcome).backdate(outcome.seconds) as run:
        for step, epoch in enumerate(outcome.curve, start=1):
            run.log_metrics(epoch, step)
        # It comes after the curve, so that the runs table shows the best epoch's figures.
        run.log_metrics(
            outcome.metrics | {"seconds": outcome.seconds}, len(outcome.curve) + bool(outcome.curve)
        )


def log_choice(sweep_run: Run, winner: Outcome, why: str) -> None:
    if not sweep_run.is_logged:
        sweep_run.log_params(winner.params)
        sweep_run.log_metrics(winner.metrics)
        sweep_run.describe(f"{why} This run has the chosen trial's parameters and scores.")
        sweep_run.tag_child(_run_of(sweep_run, winner), "chosen", "true")


def _run_of(sweep_run: Run, outcome: Outcome) -> Run:
    name = outcome.name if outcome.is_baseline else f"{outcome.name} {outcome.fusion}"
    run = sweep_run.child(name, "trial", params={} if _is_one_stream(outcome) else outcome.params)
    run.tags |= {"fusion": _fusion(outcome)} | ({"baseline": "true"} if outcome.is_baseline else {})
    return run


def _fusion(outcome: Outcome) -> str:
    return outcome.name if _is_one_stream(outcome) else outcome.fusion or "none"


def _is_one_stream(outcome: Outcome) -> bool:
    """Such a baseline is computed as a late fusion, with all of the weight on one side."""
    return outcome.name.endswith("-alone")
