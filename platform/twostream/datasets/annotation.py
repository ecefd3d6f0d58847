"""What a table of times says of one recording."""

import math
from typing import NamedTuple


class Event(NamedTuple):
    start: float  # seconds after the video's first frame
    end: float  # the same as the start for a point event, and infinite for "until the video ends"
    label: int  # an index into Catalog.classes

    def meets(self, start: float, end: float | None) -> bool:
        """Whether some of it lies in a stretch, which has its start but not its end."""
        is_over = self.start < start and self.end <= start
        return not is_over and self.start < (math.inf if end is None else end)


class Annotation(NamedTuple):
    """Outside its events and its unlabelled stretches, a class is known to be absent."""

    events: tuple[Event, ...]  # sorted; they may overlap
    unlabelled: tuple[Event, ...] = ()  # where nobody looked for that class

    @property
    def last_time(self) -> float:
        """The latest that it names, which stands for the length of a video that cannot be read."""
        times = (time for event in self.events + self.unlabelled for time in event[:2])
        return max(filter(math.isfinite, times), default=0.0)

    def labels_in(self, start: float, end: float | None) -> tuple[int, ...]:
        """The classes that occur in a stretch of the recording."""
        return tuple(sorted({event.label for event in self.events if event.meets(start, end)}))
