"""A classifier on a rolling window."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from twostream.inference.predictor import Predictor
from twostream.live.clips import RollingClips
from twostream.live.take import Take
from twostream.sampling.timing import Timing


@dataclass(frozen=True)
class Answers:
    model: Predictor
    window: float = 3  # seconds
    every: float = 1  # seconds from one window's end to the next one's
    top: int = 5

    @property
    def kept_seconds(self) -> float:
        return self.window + self.every

    def follow(self, take: Take) -> Iterator[dict[str, Any]]:
        """An answer for each window. When several are due, all but the newest are skipped."""
        card, clips, number = self.model.card, RollingClips(self.model), 0
        while recent := take.wait_for(end := self._end_of(number)):
            skipped = 0
            if recent.due >= end + self.every:
                skipped = int((recent.ready - end) / self.every)
                end = self._end_of(number + skipped)
                take.catch_up()
            elif recent.ready < end:
                if number:
                    return
                end = recent.ready  # A take that is shorter than a window is answered whole.
            start = max(end - self.window, 0)
            timing = Timing.of(recent.times, card.fps, card.flow_step, start, end)
            answer = self.model.classify(clips.clip(recent, timing, self.model.views), self.top)
            span = {"start": round(take.start + start, 3), "end": round(take.start + end, 3)}
            yield {"type": "answer", **span, **answer["top"][0], **answer, "skipped": skipped}
            number += skipped + 1

    def _end_of(self, number: int) -> float:
        return round(self.window + number * self.every, 6)
