"""A detector on a take: each step's features once, and the temporal networks on the recent ones."""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import torch
from torch import Tensor

from twostream.events.steps import step_count
from twostream.inference.dense import encode_steps
from twostream.inference.detector import Detector, FoundEvent
from twostream.live.clips import RollingClips
from twostream.live.take import Recent, Take
from twostream.live.tracker import EventTracker
from twostream.sampling.config import FlowInput
from twostream.sampling.dense import Dense
from twostream.sampling.timing import Timing
from twostream.video.timeline import DEFAULT_RATE

log = logging.getLogger(__name__)

_MOST_LAG_SECONDS = 1.5
_LONGEST_BRIDGE_SECONDS = 10  # Over a longer stretch of skipped steps, no event is carried on.


@dataclass(frozen=True)
class Events:
    model: Detector
    delay: float = 2  # the seconds after an event's end that are seen before it is reported
    _ids: Iterator[int] = field(default_factory=lambda: count(1))

    @property
    def kept_seconds(self) -> float:
        return 2 * self._snippet_reach + self.model.events.step + _MOST_LAG_SECONDS

    def follow(self, take: Take) -> Iterator[dict[str, Any]]:
        step, clips = self.model.events.step, RollingClips(self.model)
        history, tracker = _History(self.model, 0, self.delay), self._tracker(take)
        has_warned = False
        while recent := take.wait_for(wanted := (history.stop + 0.5) * step + self._snippet_reach):
            if not (steps := range(history.stop, self._steps_ready(recent))):
                break
            if recent.due - wanted <= _MOST_LAG_SECONDS:
                features = self._features(take, recent, clips, steps)
            else:  # The newest step stands in for all that have piled up.
                if not has_warned:
                    log.warning("The model cannot keep up, so steps are left out.")
                    has_warned = True
                if len(steps) * step > _LONGEST_BRIDGE_SECONDS:
                    yield from tracker.finish()
                    steps = steps[-1:]
                    history = _History(self.model, steps.start, self.delay)
                features = self._features(take, recent, clips, steps[-1:]).expand(len(steps), -1)
                take.catch_up()
            history.extend(features)
            now = min(history.stop * step, recent.ready)
            yield from tracker.update(history.events(now), history.settled, now)
        yield from tracker.finish()

    def _tracker(self, take: Take) -> EventTracker:
        return EventTracker(take.start, self.delay, self._ids)

    @property
    def _snippet_reach(self) -> float:
        """The seconds that a step's snippets cover to either side of its middle."""
        card = self.model.card
        frames = max(
            (each.length - 1) * each.stride
            + (each.frames_per_field if isinstance(each, FlowInput) else 0)
            for each in card.model.inputs.values()
        )
        return frames / 2 / (card.fps or float(DEFAULT_RATE))

    def _steps_ready(self, recent: Recent) -> int:
        step = self.model.events.step
        if recent.is_last:
            return step_count(recent.ready, step)
        return math.floor((recent.ready - self._snippet_reach) / step + 0.5 + 1e-6)

    def _features(self, take: Take, recent: Recent, clips: RollingClips, steps: range) -> Tensor:
        """[steps,D]"""
        card, fps = self.model.card, self.model.card.fps or take.fps
        timing, views = Dense(self.model.events.step, fps, card.views.scale).views(
            Timing.of(recent.times, fps, card.flow_step), steps, card.model.inputs.values()
        )
        by_stream = encode_steps(self.model, clips.clip(recent, timing, views), views)
        return torch.cat(list(by_stream.values()), dim=1)


class _History:
    """The features of the steps that can still change an answer, and of those that they look at."""

    def __init__(self, model: Detector, first: int, delay: float) -> None:
        self._model, self._step, self._reach = model, model.events.step, model.events.reach
        self._most = 3 * self._reach + math.ceil(2 * delay / self._step)
        self._features = torch.empty(0)  # [steps,D]
        self._first = self.stop = first
        self.settled = -math.inf  # Before this time, the networks no longer have all that they see.

    def extend(self, features: Tensor) -> None:
        if (gone := len(self._features) - self._most) > 0:
            self._features, self._first = self._features[gone:], self._first + gone
            self.settled = (self._first + self._reach) * self._step
        self._features = torch.cat([self._features, features])
        self.stop += len(features)

    def events(self, now: float) -> list[FoundEvent]:
        """Those that would be found if the recording ended now."""
        offset = self._first * self._step
        found = self._model.events_in([self._features], now - offset)
        for event in found:
            event["start"] += offset
            event["end"] += offset
        return found
