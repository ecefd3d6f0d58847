"""From events to the targets of steps, and from scores back to events."""

from itertools import pairwise, product

import numpy as np
import pytest
import torch

from twostream.datasets.annotation import Annotation, Event
from twostream.events.config import ClassTraits, EventsConfig
from twostream.events.decoding import find_events
from twostream.events.steps import class_traits, step_count, step_targets
from twostream.models.temporal import TemporalNetworks
from twostream.objectives import EACH_STEP

STATE = ClassTraits(median_seconds=10, overlaps=False)
PLAIN = EventsConfig(step=1, threshold=0.5, switch_cost=0, min_duration=0)


def spans(logits, traits, **settings):
    logits = np.array(logits, float).reshape(len(traits), -1).T
    found = find_events(logits, len(logits), PLAIN.model_copy(update=settings), traits)
    return [each[:3] for each in found]


@pytest.mark.parametrize("seed", range(20))
def test_events_come_back_from_their_own_targets_within_half_a_step(seed):
    rng = np.random.default_rng(seed)
    step, events = rng.uniform(0.05, 0.5), []
    for labels in ((0, 1), (2,)):  # The last class overlaps the others.
        times = np.cumsum(rng.uniform(1, 4, 20)).reshape(-1, 2)
        events += [Event(start, end, rng.choice(labels)) for start, end in times]
    events += [Event(time, time, 3) for time in np.cumsum(rng.uniform(2, 8, 10))]
    targets = step_targets(Annotation(tuple(events)), step, step_count(90, step), 4)
    traits = class_traits(events, [targets], 4)

    config = EventsConfig(step=step, threshold=0.5, switch_cost=1, min_duration=0)
    found = find_events(10.0 * targets - 5, 90, config, traits)

    by_class = [sorted(each, key=lambda e: (e.label, e.start)) for each in (found, events)]
    assert [each.label for each in by_class[0]] == [each.label for each in by_class[1]]
    times = [[each[:2] for each in own] for own in by_class]
    np.testing.assert_allclose(*times, atol=step / 2 + 1e-3)


@pytest.mark.parametrize("seed", range(20))
def test_the_chosen_states_are_the_best_of_all_possible_ones(seed):
    rng = np.random.default_rng(seed)
    logits, cost = rng.normal(0, 2, (2, 6)), rng.uniform(0, 3)

    def worth(states):
        evidence = sum(logits[state, at] for at, state in enumerate(states) if state < 2)
        return evidence - cost * sum(a != b for a, b in pairwise(states))

    states = np.full(6, 2)
    for start, end, label in spans(logits, [STATE, STATE], switch_cost=cost):
        states[int(start) : int(end)] = label
    assert tuple(states) == max(product(range(3), repeat=6), key=worth)


def test_classes_compete_unless_they_overlap():
    logits = [[3, 3, 3, -3], [-3, 4, 4, 4]]

    assert spans(logits, [STATE, STATE]) == [(0, 1, 0), (1, 4, 1)]
    overlapping = STATE.model_copy(update={"overlaps": True})
    assert spans(logits, [STATE, overlapping]) == [(0, 3, 0), (1, 4, 1)]


def test_the_least_duration_spares_a_class_of_short_events():
    logits = [3, -3, -3, 3, 3, 3]

    assert spans(logits, [STATE], min_duration=2) == [(3, 6, 0)]
    short = ClassTraits(median_seconds=1.5, overlaps=False)
    assert spans(logits, [short], min_duration=2) == [(0, 1, 0), (3, 6, 0)]


def test_the_threshold_is_a_probability():
    assert spans([-1, -1], [STATE], threshold=0.25) == [(0, 2, 0)]  # The sigmoid of -1 is 0.27.
    assert spans([-1, -1], [STATE], threshold=0.3) == []


def test_an_event_shorter_than_a_step_is_still_a_target():
    targets = step_targets(Annotation((Event(1.1, 1.2, 0),), (Event(2, np.inf, 0),)), 1, 4, 1)

    assert targets[:, 0].tolist() == [0, 1, -1, -1]


def test_ends_that_overlap_by_a_slip_do_not_make_classes_overlap():
    events = [Event(0, 20.5, 0), Event(20, 40, 1), Event(5, 6, 2)]
    traits = class_traits(events, [step_targets(Annotation(tuple(events)), 0.5, 80, 3)], 3)

    assert [each.overlaps for each in traits] == [False, False, True]


def test_unlabelled_steps_teach_nothing():
    logits = torch.zeros(1, 2, 2, requires_grad=True)
    loss = EACH_STEP.log_loss(logits, torch.tensor([[[1, -1], [-1, 0]]], dtype=torch.int8))
    loss.sum().backward()

    assert loss.item() == pytest.approx(np.log(2))
    assert logits.grad.tolist() == [[[-0.25, 0], [0, 0.25]]]


@pytest.mark.parametrize(("steps", "chunk"), [(1, 5), (40, 1), (40, 7), (100, 64)])
def test_a_recordings_logits_do_not_depend_on_how_it_is_cut(steps, chunk):
    torch.manual_seed(0)
    config, features = EventsConfig(layers=3, width=8), torch.randn(steps, 5)
    networks = TemporalNetworks(["flow"], 1, {"rgb": 2, "flow": 3}, 4, config)

    logits = networks.logits(features.split(chunk))["flow"]

    whole = torch.cat([features[:1].expand(20, -1), features, features[-1:].expand(20, -1)])
    torch.testing.assert_close(logits, networks["flow"][0]({"features": whole[None]})[0, 20:-20])
