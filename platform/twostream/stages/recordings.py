"""A dataset of events as the stages see it: steps, targets, and what is held out for choosing."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from twostream.datasets.annotation import Annotation, Event
from twostream.datasets.sample import Sample
from twostream.errors import InputError
from twostream.events.config import ClassTraits, EventsConfig
from twostream.events.steps import (
    UNLABELLED,
    class_traits,
    labelled_steps,
    step_count,
    step_targets,
    steps_between,
    within,
)
from twostream.job.dataset import in_content_order
from twostream.sampling.clip import ClipSource
from twostream.sampling.timing import duration
from twostream.stages.extract import Extracted

_ENOUGH_VALIDATION_GROUPS = 10  # With fewer, the choice would mostly be luck.
_FEWEST_GROUPS_FOR_FOLDS = 3
_LONGEST_SPAN_SECONDS = 2


class Fold(NamedTuple):
    train: list[Sample]
    held_out: list[Sample]

    @property
    def holds_out_events(self) -> bool:
        return any(sample.labels for sample in self.held_out)

    def training_every_class(self) -> "Fold":
        """Groups with a class that it would never see are trained on instead of held out.

        Its network would deny that class everywhere, in the sweep and in the folds' average.
        """
        known = {label for sample in self.train for label in sample.labels}
        needed = {sample.group for sample in self.held_out if not known.issuperset(sample.labels)}
        return Fold(
            self.train + [sample for sample in self.held_out if sample.group in needed],
            [sample for sample in self.held_out if sample.group not in needed],
        )


@dataclass(frozen=True)
class Recordings:
    data: Extracted
    config: EventsConfig
    _seconds: dict[str, float] = field(default_factory=dict)

    @property
    def classes(self) -> int:
        return len(self.data.usable.classes)

    @cached_property
    def learned_from(self) -> list[Sample]:
        return in_content_order(self.data.usable.train + self.data.usable.validation)

    @cached_property
    def traits(self) -> tuple[ClassTraits, ...]:
        events = [event for sample in self.learned_from for event in self.events(sample)]
        targets = [self.targets(sample)[self.own_steps(sample)] for sample in self.learned_from]
        return class_traits(events, targets, self.classes)

    def seconds(self, sample: Sample) -> float:
        """The length of the sample's whole video."""
        if sample.content not in self._seconds:
            if (times := self._clips.store.video(sample.content).times) is None:
                raise InputError("Imported frames have no times, so they cannot have events.")
            self._seconds[sample.content] = duration(times)
        return self._seconds[sample.content]

    def step_count(self, sample: Sample) -> int:
        """Of the sample's whole video."""
        return step_count(self.seconds(sample), self.config.step)

    def own_steps(self, sample: Sample) -> range:
        end, steps = self._end(sample), self.step_count(sample)
        return steps_between(sample.start, end, self.config.step, steps)

    def labelled_steps(self, sample: Sample) -> np.ndarray:
        return labelled_steps(self.targets(sample), self.own_steps(sample))

    def annotation(self, sample: Sample) -> Annotation:
        return self.data.usable.annotations[sample.video]

    def events(self, sample: Sample) -> list[Event]:
        return within(self.annotation(sample).events, sample.start, self._end(sample))

    def targets(self, sample: Sample) -> np.ndarray:
        """int8 [steps,classes], of the sample's whole video."""
        steps = self.step_count(sample)
        return step_targets(self.annotation(sample), self.config.step, steps, self.classes)

    def identity(self, samples: Iterable[Sample]) -> list[object]:
        """The pixels and the labels of these samples. Infinite ends are cut, to suit JSON."""
        return [
            (s.key, *(within(each, s.start, self._end(s)) for each in self.annotation(s)))
            for s in samples
        ]

    def folds(self, cross_validates: bool) -> list[Fold]:
        """The validation recordings as one fold or, where they are few, cross-validation."""
        usable = self.data.usable
        listed = Fold(in_content_order(usable.train), in_content_order(usable.validation))
        is_enough = len({sample.group for sample in listed.held_out}) >= _ENOUGH_VALIDATION_GROUPS
        if listed.holds_out_events and (is_enough or not cross_validates):
            return [listed]
        folds = self._cross_validation()
        if cross_validates:
            return folds
        return [max(reversed(folds), key=lambda fold: fold.holds_out_events)]

    def as_spans(self, fold: Fold) -> Extracted:
        """The fold as short spans to classify. A span of background has no labels."""
        train, validation = (tuple(s for each in own for s in self._spans(each)) for own in fold)
        usable = replace(self.data.usable, train=train, validation=validation, multi_label=True)
        return replace(self.data, usable=usable)

    @cached_property
    def _clips(self) -> ClipSource:
        return self.data.clips

    def _end(self, sample: Sample) -> float:
        return min(sample.end or math.inf, self.seconds(sample))

    def _cross_validation(self) -> list[Fold]:
        """Over groups where they allow it, and otherwise over stretches of time."""
        has_groups = len({s.group for s in self.learned_from}) >= _FEWEST_GROUPS_FOR_FOLDS
        for make in [self._folds_of_groups] * has_groups + [self._folds_in_time]:
            folds = [fold for fold in map(Fold.training_every_class, make()) if fold.held_out]
            if len(folds) > 1 and any(fold.holds_out_events for fold in folds):
                return folds
        if folds := [fold for fold in self._folds_in_time() if fold.train and fold.held_out]:
            return folds
        raise InputError(
            f"The labelled time is too short to learn from in steps of {self.config.step:g} s; "
            "label more of it, or lower events.step."
        )

    def _folds_of_groups(self) -> Iterator[Fold]:
        """Each group goes to the fold with the fewest events so far, the busiest groups first."""
        sizes = Counter[str]()
        for sample in self.learned_from:
            sizes[sample.group] += 1 + len(self.events(sample))
        filled, fold_of = [0] * min(self.config.folds, len(sizes)), {}
        for group, size in sizes.most_common():
            fold_of[group] = filled.index(min(filled))
            filled[fold_of[group]] += size
        for fold in range(len(filled)):
            held_out = [s for s in self.learned_from if fold_of[s.group] == fold]
            yield Fold([s for s in self.learned_from if fold_of[s.group] != fold], held_out)

    def _folds_in_time(self) -> Iterator[Fold]:
        """Each fold holds out another share of every recording's labelled time."""
        folds, cuts = self.config.folds, {}
        for sample in self.learned_from:
            steps, ends = self.labelled_steps(sample), (sample.start, self._end(sample))
            inner = steps[len(steps) * np.arange(1, folds) // folds] * self.config.step
            cuts[sample] = [ends[0], *inner.round(9).clip(*ends).tolist(), ends[1]]
        for fold in range(folds):
            train, held_out = [], []
            for sample, times in cuts.items():
                start, end = times[fold : fold + 2]
                held_out += self._stretches(sample, (start, end))
                train += self._stretches(sample, (times[0], start), (end, times[-1]))
            yield Fold(train, held_out)

    def _stretches(self, sample: Sample, *bounds: tuple[float, float]) -> list[Sample]:
        """Those that are not empty."""
        labels_in = self.annotation(sample).labels_in
        return [sample._replace(labels=labels_in(a, b), start=a, end=b) for a, b in bounds if a < b]

    def _spans(self, sample: Sample) -> Iterator[Sample]:
        """Cut wherever the labels change, and into pieces that are not too long."""
        own, step = self.own_steps(sample), self.config.step
        targets = self.targets(sample)[own]
        changes = np.flatnonzero(np.diff(targets, axis=0).any(1)) + 1
        for first, stop in pairwise([0, *changes.tolist(), len(own)]):
            if UNLABELLED in targets[first]:
                continue
            labels = tuple(np.flatnonzero(targets[first]).tolist())
            pieces = math.ceil((stop - first) * step / _LONGEST_SPAN_SECONDS)
            times = (own.start + np.linspace(first, stop, pieces + 1)) * step
            for start, end in pairwise(times.tolist()):
                yield sample._replace(labels=labels, start=start, end=end)
