from functools import partial

import pytest

from twostream.cluster import session
from twostream.cluster.placement import Demand, Placement
from twostream.cluster.training import while_workers_run
from twostream.cluster.tuning import run_trials
from twostream.errors import InputError
from twostream.search.outcomes import Outcome, read_outcomes
from twostream.storage import locate

from .waiting import assert_given_back, stay

pytestmark = pytest.mark.usefixtures("embedded")

EPOCHS = 5


class Losses:
    """A proposer whose trials have these losses."""

    def __init__(self, *losses):
        self.losses, self.fusions = losses, [None] * len(losses)

    def waits_for(self, number):
        return []

    def propose(self, number, outcomes):
        return {"loss": self.losses[number]}


def outcome(name, params, **more):
    return Outcome(name=name, params=params, log_loss=params["loss"], top_k=(0,), **more)


def once(name, params, report):
    if params["loss"] < 0:
        raise InputError("The loss is negative.")
    report(outcome(name, params))


def epochs_of_a_run(folder):
    """They pass while a real worker holds a core. Closing this is all that stops the worker."""
    placement = Placement(1, Demand("the test"))
    for _ in while_workers_run(partial(stay, folder), placement, max_restarts=0):
        if any(folder.iterdir()):
            yield from range(1, EPOCHS + 1)


def by_epoch(folder, name, params, report):
    with session.session():
        session.connect()
        assert session.is_embedded()
        for epoch in epochs_of_a_run(folder) if params["loss"] > 1 else range(1, EPOCHS + 1):
            curve = ({"epoch": epoch},)
            report(outcome(name, params, curve=curve, stopped_early=epoch < EPOCHS), epoch)


def test_a_sweep_runs_only_the_trials_that_it_lacks(tmp_path):
    folder, told = locate(tmp_path), []
    (folder / "trials/trial-001.json").write_json(outcome("trial-001", {"loss": 9}))
    run_trials(once, Losses(3, 2, 1, 4), folder, told.append, cpus=1, at_once=2)
    assert sorted(each.name for each in told) == ["trial-000", "trial-002", "trial-003"]
    assert [each.log_loss for each in read_outcomes(folder).values()] == [3, 9, 1, 4]


def test_asha_stops_a_trial_that_has_fallen_behind_and_its_training(tmp_path):
    (workers := tmp_path / "workers").mkdir()
    trial, told = partial(by_epoch, workers), []
    run_trials(
        trial, Losses(1, 2), locate(tmp_path), told.append, cpus=0, at_once=1, grace_epochs=2
    )
    ends = [(each.curve[-1]["epoch"], each.stopped_early) for each in told]
    assert ends == [(EPOCHS, False), (2, True)]
    assert_given_back(workers)


def test_a_sweep_whose_trials_all_fail_says_why(tmp_path):
    with pytest.raises(InputError, match=r"sweep failed: The loss is negative\.$"):
        run_trials(once, Losses(-1), locate(tmp_path), print, cpus=1, at_once=1)
