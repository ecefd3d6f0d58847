"""Watching a source with either kind of model."""

import threading
from collections.abc import Generator
from contextlib import closing
from datetime import UTC, datetime
from typing import Any

import numpy as np

from twostream.inference.detector import Detector
from twostream.inference.predictor import Predictor
from twostream.live.answers import Answers
from twostream.live.events import Events
from twostream.live.feed import Feed
from twostream.live.sources import LiveSource


def watch(
    follower: Answers | Events, source: LiveSource, stop: threading.Event
) -> Generator[dict[str, Any], None, None]:
    """A line for each answer or event, until the source ends for good or `stop` is set."""
    feed = Feed(source, follower.model.card, follower.kept_seconds, stop)
    with closing(feed.takes()) as takes:
        for take in takes:
            for line in follower.follow(take):
                yield line | {"time": datetime.now(UTC).isoformat(timespec="milliseconds")}


def warm_up(model: Predictor | Detector) -> None:
    """A first answer loads the flow solver and more, which no live frame should wait for."""
    frames = np.random.default_rng(0).integers(0, 256, (2, 128, 128, 3), np.uint8)
    ask = model.detect if isinstance(model, Detector) else model.predict
    ask(frames, fps=model.card.frames.fps or model.card.fps or 25)
