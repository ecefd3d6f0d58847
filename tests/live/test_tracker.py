from itertools import count

import numpy as np
import pytest

from twostream.live.tracker import EventTracker


def told(views, settled=-1):
    """The lines for {now: [(start, end), ...]}, each with the time at which it was printed."""
    tracker, lines = EventTracker(offset=0, delay=2, ids=count(1)), []
    for now, spans in views.items():
        found = [{"start": start, "end": end, "label": "a", "score": 1} for start, end in spans]
        lines += [(now, line) for line in tracker.update(found, settled, now)]
    lines += [(None, line) for line in tracker.finish()]
    return [(now, x["type"], x["id"], x["start"], x.get("end")) for now, x in lines]


def test_a_start_is_told_at_once_and_the_event_after_the_delay():
    views = {1: [(0.8, 1)], 2: [(0.8, 2)], 3: [(1, 2.5)], 4: [(1, 2.5)], 5: [(1, 2.5)], 6: [(1, 3)]}

    assert told(views) == [(2, "start", 1, 0.8, None), (5, "event", 1, 1, 2.5)]


def test_a_start_that_comes_to_nothing_is_withdrawn_but_not_for_a_flicker():
    assert told({1: [(0, 1)], 2: [], 3: []})[1:] == [(3, "withdrawn", 1, 0, None)]
    assert told({1: [(0, 1)], 2: [], 3: [(0, 3)]})[1:] == [(None, "event", 1, 0, 3)]


def test_an_event_keeps_a_start_that_the_history_no_longer_has():
    assert told({9: [(1, 9)], 10: [(2, 10)], 13: [(3, 11)]}, settled=4)[-1][3:] == (1, 11)


def test_a_point_is_told_once_though_it_moves():
    views = {1: [(1, 1)], 2: [(1.2, 1.2)], 4: [(1.1, 1.1)], 5: [(1.3, 1.3)]}

    assert told(views) == [(4, "event", 1, 1.1, 1.1)]


@pytest.mark.parametrize("seed", range(20))
def test_events_whose_ends_waver_are_each_told_once(seed):
    random = np.random.default_rng(seed)
    truth = random.uniform(1.5, 6, 20).cumsum().reshape(-1, 2)
    views = {}
    for now in np.arange(0.3, truth.max() + 3, 0.3):
        wavering = np.minimum(truth + random.uniform(-0.3, 0.3, truth.shape), now)
        views[now] = [(start, end) for start, end in wavering if start < end]

    lines = told(views)

    events = [line[3:] for line in lines if line[1] == "event"]
    np.testing.assert_allclose(events, truth, atol=0.301)
    assert sorted(line[2] for line in lines) == sorted([*range(1, 11)] * 2)
