"""Which stored frames and fields make a snippet, in a video of any rate.

Time is counted in the model's frames. To a model trained at 30 fps, the frames of a video at 15 fps
lie at the times 0, 2, 4 and so on, and those of one at 60 fps at 0, 0.5, 1.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from twostream.errors import InputError
from twostream.sampling.config import FlowInput, FrameInput
from twostream.store.layers import Direction
from twostream.store.span import frames_in_span


class Motion(NamedTuple):
    """One field of a snippet: these stored fields followed in turn, over their duration."""

    direction: Direction
    rows: list[int]
    duration: float  # in the model's frames


@dataclass(frozen=True)
class Timing:
    times: np.ndarray  # [N]: of all the video's frames, in the model's frames
    first: int  # the sample's first frame
    last: int
    step: int = 1  # Stored field t leads to frame t + step, and exists where step divides t.

    @classmethod
    def of(
        cls,
        seconds: np.ndarray | int,
        fps: float | None,
        step: int = 1,
        start: float = 0,
        end: float | None = None,
    ) -> Self:
        """From the time of each frame or, where those are unknown, the number of frames.

        A model with no `fps` takes every video frame by frame.
        """
        if isinstance(seconds, int):
            if start or end:
                raise InputError("Imported frames have no times, so a list cannot name spans.")
            return cls(np.arange(seconds), 0, seconds - 1, step)
        frames = frames_in_span(seconds, start, end)
        return cls(seconds * fps if fps else np.arange(len(seconds)), frames[0], frames[-1], step)

    def frames(self, snippet: FrameInput, moment: float) -> list[int]:
        """The frame nearest to each of the snippet's times. Past the end, the last one repeats."""
        times = self.times[self.first : self.last + 1]
        wanted = self._snippet_times(times, snippet, moment, 0)
        return (self.first + np.searchsorted(_middles(times), wanted)).tolist()

    def motions(self, snippet: FlowInput, moment: float) -> list[Motion]:
        """The snippet's fields in the order in which they are stacked."""
        (rows, times, middles), gap = self._fields, snippet.frames_per_field
        begins = self._snippet_times(times, snippet, moment, gap)
        firsts, stops = np.searchsorted(middles, [begins, begins + gap]).tolist()
        motions = []
        for begin, first, stop in zip(begins, firsts, stops, strict=True):
            # A frame that `data.fps` repeats takes no time, and its empty field is passed over.
            if not (fields := [at for at in range(first, stop) if times[at + 1] > times[at]]):
                middle = min(begin + gap / 2, times[-1] - 1e-6)
                fields = [max(int(np.searchsorted(times, middle, "right")) - 1, 0)]
            duration = float(times[fields[-1] + 1] - times[fields[0]]) or 1
            motions.append(Motion("forward", [rows[at] for at in fields], duration))
        if snippet.stacking != "bidirectional":
            return motions
        half = snippet.length // 2  # Both directions lead away from the middle frame.
        backward = [Motion("backward", m.rows[::-1], m.duration) for m in motions[:half]]
        return motions[half:] + backward[::-1]

    def field_end(self, row: int) -> int:
        """The later of a stored field's two frames."""
        return min(row + self.step, len(self.times) - 1)

    @cached_property
    def _fields(self) -> tuple[range, np.ndarray, np.ndarray]:
        """The sample's fields: their rows [F], the times that bound them, and their middles."""
        rows = range(self.first + -self.first % self.step, self.last, self.step)
        if rows and self.field_end(rows[-1]) > self.last:
            rows = rows[:-1]
        if not rows:  # The sample is shorter than a field, so it gets the one around it.
            row = min(self.first, len(self.times) - 2) // self.step * self.step
            rows = range(row, row + 1)
        begins = self.times[rows.start : rows.stop : self.step]
        times = np.append(begins, self.times[self.field_end(rows[-1])])
        return rows, times, _middles(times)

    @staticmethod
    def _snippet_times(
        times: np.ndarray, snippet: FrameInput, moment: float, gap: int
    ) -> np.ndarray:
        """When each frame is taken, or each field of `gap` frames begins.

        `moment` picks evenly among the starts that fit: 3 frames out of 5 start at 0, 1 or 2.
        """
        places = np.arange(snippet.length)
        if snippet.spread:
            room = max(times[-1] - times[0] - gap, 0)
            return times[0] + (places + moment) / snippet.length * room
        latest = times[-1] - (snippet.length - 1) * snippet.stride - gap
        starts = max(int(np.searchsorted(times, latest + 0.25, "right")), 1)
        return times[min(int(moment * starts), starts - 1)] + places * snippet.stride


class CentredTiming(Timing):
    """A moment is here the time on which the snippet is centred, and its stride always holds."""

    @staticmethod
    def _snippet_times(
        times: np.ndarray, snippet: FrameInput, moment: float, gap: int
    ) -> np.ndarray:
        offsets = np.arange(snippet.length) * snippet.stride
        return moment - (offsets[-1] + gap) / 2 + offsets


def usual_rate(rates: Iterable[float]) -> float | None:
    """The commonest, with 29.97 taken for 30. Imported frames have none, and give 0."""
    counts = Counter(float(round(rate)) if rate > 2 else round(rate, 3) for rate in rates if rate)
    return min(counts, key=lambda rate: (-counts[rate], rate), default=None)


def duration(seconds: np.ndarray) -> float:
    """Of a video whose frames appear at these times. The last lasts as long as an average one."""
    intervals = int(np.count_nonzero(np.diff(seconds))) or 1  # A repeated frame takes no time.
    return float(seconds[-1]) * (intervals + 1) / intervals


def _middles(times: np.ndarray) -> np.ndarray:
    return (times[:-1] + times[1:]) / 2
