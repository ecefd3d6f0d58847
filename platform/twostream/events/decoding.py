"""From each step's scores to events."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.special import expit, logit

from twostream.events.config import ClassTraits, EventsConfig
from twostream.events.steps import Detection


def find_events(
    logits: np.ndarray, seconds: float, config: EventsConfig, traits: Sequence[ClassTraits]
) -> list[Detection]:
    """The events in logits [steps,classes] of a recording this long, in order of time.

    Classes that never overlap compete for each step, and every other class is decided alone.
    """
    rivals = [label for label, own in enumerate(traits) if not own.overlaps]
    alone = [[label] for label, own in enumerate(traits) if own.overlaps]
    evidence, found = logits.astype(np.float64) - logit(config.threshold), []
    for labels in filter(None, [rivals, *alone]):
        is_point = not traits[labels[0]].median_seconds
        background = np.zeros((len(logits), 1))
        states = _best_path(
            np.hstack([evidence[:, labels], background]), 0 if is_point else config.switch_cost
        )
        for first, stop in pairwise([0, *(np.flatnonzero(np.diff(states)) + 1), len(states)]):
            if states[first] == len(labels):
                continue
            label = labels[states[first]]
            probabilities = expit(logits[first:stop, label].astype(np.float64))
            start, end = first * config.step, stop * config.step
            if is_point:
                middles = (np.arange(first, stop) + 0.5) * config.step
                start = end = np.average(middles, weights=probabilities)
            if end - start >= min(config.min_duration, traits[label].median_seconds / 2):
                start, end = (round(float(min(each, seconds)), 3) for each in (start, end))
                found.append(Detection(start, end, label, round(float(probabilities.mean()), 4)))
    return sorted(found)


def _best_path(evidence: np.ndarray, switch_cost: float) -> np.ndarray:
    """Viterbi: the states [steps] with the most evidence [steps,states], less their switches."""
    totals = evidence.copy()
    for before, now in pairwise(totals):
        now += np.maximum(before, before.max() - switch_cost)
    path, is_near_best = totals.argmax(1), totals >= totals.max(1, keepdims=True) - switch_cost
    for at in reversed(range(len(path) - 1)):
        if is_near_best[at, path[at + 1]]:
            path[at] = path[at + 1]
    return path
