"""When each frame of a live source is shown, which cannot be surveyed beforehand as in a file."""

import time
from collections.abc import Iterator
from fractions import Fraction
from itertools import chain

import av

from twostream.live.sources import SILENCE_SECONDS
from twostream.video.source import Source
from twostream.video.timeline import DEFAULT_RATE, Clock

_HIGHEST_RATE = 500  # Where FFmpeg knows no rate, it gives that of the clock's ticks.
_MILLISECOND = Fraction(1, 1000)

Stamped = Iterator[tuple[av.VideoFrame, int | None]]


def stated_rate(source: Source) -> Fraction:
    stream, of_codec = source.stream, source.stream.codec_context.framerate
    rates = [of_codec] if source.is_bare else [stream.average_rate, of_codec, stream.guessed_rate]
    return next((rate for rate in rates if rate and rate <= _HIGHEST_RATE), DEFAULT_RATE)


def with_stamps(
    source: Source, first: av.VideoFrame, rest: Iterator[av.VideoFrame], is_recording: bool
) -> tuple[Clock, Stamped]:
    """Each frame with its timestamp, and what those mean."""
    frames, rate = chain([first], rest), stated_rate(source)
    if source.format == "mpjpeg" and not is_recording:  # It has none, and no steady rate either.
        began = time.monotonic()
        arrivals = ((frame, round((time.monotonic() - began) / _MILLISECOND)) for frame in frames)
        return Clock(_MILLISECOND, 0, rate), arrivals
    if (origin := source.stamp(first)) is None:
        return Clock(1 / rate, 0, rate), ((frame, None) for frame in frames)
    time_base = None if source.is_bare else source.stream.time_base
    clock = Clock(time_base or 1 / rate, origin, rate)
    stamped = ((frame, source.stamp(frame)) for frame in frames)
    return clock, stamped if is_recording else _without_leaps(stamped, clock)


def _without_leaps(stamped: Stamped, clock: Clock) -> Stamped:
    """Where the source's clock leaps ahead, the time that really passed counts instead."""
    shift, previous, since = 0, clock.origin, time.monotonic()
    for frame, stamp in stamped:
        if stamp is not None:
            waited = max(time.monotonic() - since, 1 / float(clock.rate))
            if (leap := (stamp - previous) * clock.time_base - waited) > SILENCE_SECONDS:
                shift += round(leap / clock.time_base)
            previous, stamp = stamp, stamp - shift
        yield frame, stamp
        since = time.monotonic()
