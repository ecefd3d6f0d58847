"""The thread that decodes a source into takes, and connects again when it is lost."""

import logging
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from queue import Empty, Full, Queue

import av

from twostream.live.sources import LiveSource
from twostream.live.stamps import stated_rate, with_stamps
from twostream.live.take import POLL_SECONDS, Take
from twostream.models.card import ModelCard
from twostream.video.errors import VideoError
from twostream.video.picture import Converter, Geometry
from twostream.video.source import Source
from twostream.video.timeline import Timeline

log = logging.getLogger(__name__)

_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.25, 2
_MOST_DECODING_LAG_SECONDS = 2


class Feed:
    def __init__(
        self, source: LiveSource, card: ModelCard, kept_seconds: float, stop: threading.Event
    ) -> None:
        self._source, self._card, self._kept_seconds, self._stop = source, card, kept_seconds, stop
        self._takes: Queue[Take | Exception | None] = Queue(1)
        self._began: float | None = None  # when the first frame came
        self._seconds = 0.0  # the latest frame's time since then
        self._idle_seconds = 0.0  # spent waiting for the model or the clock
        self._is_connected = False

    def takes(self) -> Generator[Take, None, None]:
        """One for each connection, until the source ends for good or `stop` is set."""
        # A read from a silent pipe cannot be interrupted, and must not hold up the exit.
        thread = threading.Thread(target=self._run, name="decode", daemon=True)
        thread.start()
        try:
            while not self._stop.is_set():
                with suppress(Empty):
                    if (take := self._takes.get(timeout=POLL_SECONDS)) is None:
                        return
                    if isinstance(take, Exception):
                        raise take
                    yield take
        finally:
            self._stop.set()
            thread.join(1)

    def _run(self) -> None:
        try:
            self._follow()
            self._hand_over(None)
        except Exception as error:
            self._hand_over(error)

    def _hand_over(self, item: Take | Exception | None) -> None:
        while not self._stop.is_set():
            with suppress(Full):
                return self._takes.put(item, timeout=POLL_SECONDS)

    def _follow(self) -> None:
        kind, pause = self._source.kind, 0.0
        comes_back = kind in ("camera", "stream")
        while not self._stop.wait(pause):
            try:
                with self._source.open() as source:
                    is_recording = kind == "file" or (kind == "stream" and _has_an_end(source))
                    self._read(source, is_recording)
                if is_recording or not comes_back or self._stop.is_set():
                    return
                reason = "It ended."
            except VideoError as error:
                # What has never worked is more likely mistyped than down.
                if self._began is None or not comes_back:
                    raise VideoError(f"Cannot read the {kind}: {error}") from None
                reason = str(error)
            if self._is_connected:
                log.warning("Lost the %s, and trying again. %s", kind, reason)
                self._is_connected, pause = False, 0
            pause = min(2 * pause or _FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS)

    def _read(self, source: Source, is_recording: bool) -> None:
        frames = source.decode(self._packets(source))
        if (first := next(frames, None)) is None:
            raise VideoError("No frame of it decodes.")
        config, geometry = self._card.frames, Geometry.of(first, source.stream.sample_aspect_ratio)
        convert, rate = Converter(geometry, config.short_side), stated_rate(source)
        clock, stamped = with_stamps(source, first, frames, is_recording)
        take = self._begin_take(config.fps or float(rate))
        log.info("Watching %dx%d at %.4g frames a second.", first.width, first.height, rate)
        try:
            for shown in Timeline(clock, config.fps).place(stamped):
                if not shown.positions:
                    continue
                picture, waiting_since = convert(shown.frame), time.monotonic()
                if self._stop.wait(shown.seconds - take.clock() if is_recording else 0):
                    return
                for _ in shown.positions:
                    take.add(shown.seconds, picture)
                self._idle_seconds += time.monotonic() - waiting_since
                self._seconds = take.start + shown.seconds
        finally:
            take.end()

    def _begin_take(self, fps: float) -> Take:
        now = time.monotonic()
        self._began, self._is_connected = self._began or now, True
        start = max(now - self._began, self._seconds)
        take = Take(start, fps, self._kept_seconds, self._card.flow_step, self._stop)
        self._hand_over(take)
        return take

    def _packets(self, source: Source) -> Iterator[av.Packet]:
        """Where decoding alone is too slow, packets are left out up to a keyframe."""
        lag, is_skipping, has_warned = 0.0, False, False
        for packet in source.packets():
            if self._stop.is_set():
                return
            lag = max(lag - 1 / stated_rate(source), 0)
            if is_skipping and (lag or not packet.is_keyframe):
                continue
            busy_since = time.monotonic() - self._idle_seconds
            yield packet
            lag += time.monotonic() - self._idle_seconds - busy_since
            if (is_skipping := lag > _MOST_DECODING_LAG_SECONDS) and not has_warned:
                log.warning("Decoding cannot keep up, so frames are left out.")
                has_warned = True


def _has_an_end(source: Source) -> bool:
    """Whether a URL leads to a file, and not to a live stream. A playlist always has a size."""
    return bool(source.container.duration if source.format == "hls" else source.container.size)
