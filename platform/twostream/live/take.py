"""The latest frames of one unbroken connection, between the thread that decodes and the model.

A frame is due when as much time has passed here as in the video. Frames that come early wait for
the model, so a fast pipe or a burst loses nothing. Frames that are due never wait.
"""

import threading
import time
from collections import deque
from itertools import islice
from typing import NamedTuple

import numpy as np

from twostream.video.picture import Picture

POLL_SECONDS = 0.2  # A signal's handler can only set a flag, so every wait looks at it this often.
_READ_AHEAD_SECONDS = 2


class Recent(NamedTuple):
    """The frames that a take held at one moment."""

    first: int  # the first one's position in the take, which is one where a field begins
    times: np.ndarray  # [N]: seconds after the take's first frame
    pictures: list[Picture]
    ready: float  # The frames and fields of all times up to this one can be made.
    due: float  # as much of that as the clock has reached
    is_last: bool


class Take:
    def __init__(
        self, start: float, fps: float, kept_seconds: float, flow_step: int, stop: threading.Event
    ) -> None:
        self.start = start  # seconds after the first frame of the first take
        self.fps = fps
        self._kept_seconds, self._flow_step, self._stop = kept_seconds, flow_step, stop
        self._margin = 2 * flow_step  # frames, so that the fields around a time are whole
        self._changed = threading.Condition()
        self._times: deque[float] = deque()
        self._pictures: deque[Picture] = deque()
        self._first, self._wanted, self._has_ended = 0, 0.0, False
        self._began = time.monotonic()

    def clock(self) -> float:
        """The time in the video that is due now."""
        return time.monotonic() - self._began

    def add(self, seconds: float, picture: Picture) -> None:
        with self._changed:
            while (
                self._ready() >= self._wanted + _READ_AHEAD_SECONDS
                and seconds > self.clock()
                and not self._stop.is_set()
            ):
                self._changed.wait(min(seconds - self.clock(), POLL_SECONDS))
            self._times.append(seconds)
            self._pictures.append(picture)
            oldest = min(max(self._wanted, self.clock()), self._ready()) - self._kept_seconds
            spare = self._margin + self._flow_step
            while len(self._times) > spare and self._times[spare] < oldest:
                self._times.popleft()
                self._pictures.popleft()
                self._first += 1
            self._changed.notify_all()

    def end(self) -> None:
        with self._changed:
            self._has_ended = True
            self._changed.notify_all()

    def wait_for(self, seconds: float) -> Recent | None:
        """The frames once that time is ready or the take has ended. None if it is too short."""
        with self._changed:
            self._wanted = seconds
            self._changed.notify_all()
            while self._ready() < seconds and not (self._has_ended or self._stop.is_set()):
                self._changed.wait(POLL_SECONDS)
            skip = -self._first % self._flow_step
            times = np.fromiter(islice(self._times, skip, None), float)
            if len(times) < 2 or self._stop.is_set():
                return None
            pictures, ready = list(islice(self._pictures, skip, None)), self._ready()
            due = min(ready, self.clock())
            return Recent(self._first + skip, times, pictures, ready, due, self._has_ended)

    def catch_up(self) -> None:
        """Take the newest frame to be due, so that a slow model does not trail an early source."""
        with self._changed:
            self._began -= max(self._ready() - self.clock(), 0)

    def _ready(self) -> float:
        if self._has_ended and self._times:
            return round(self._times[-1] + 1 / self.fps, 3)
        return self._times[-1 - self._margin] if len(self._times) > self._margin else -1
