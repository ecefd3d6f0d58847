"""A saved model, applied to video files."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import NotRequired, TypedDict

import cv2
import numpy as np
import torch

from twostream.errors import InputError
from twostream.extraction.fields import require_two_frames
from twostream.flow.estimator import Estimator, open_estimator
from twostream.inference.computed_clip import computed_clip
from twostream.inference.explain import explain
from twostream.inference.scoring import score_clip
from twostream.models.saved import read_model
from twostream.sampling.clip import Clip
from twostream.sampling.views import fixed_views
from twostream.storage import Location, locate
from twostream.training.hardware import to_device
from twostream.video.decode import VideoError, count_frames, pick_frames, probe, read_frames

log = logging.getLogger(__name__)

VideoPath = str | os.PathLike[str] | Location


class Guess(TypedDict):
    label: str
    probability: float


class Opinion(TypedDict):
    top: list[Guess]  # the whole model's, likeliest first
    streams: dict[str, list[Guess]]


class Moment(Opinion):
    start_seconds: float
    end_seconds: float


class Prediction(Opinion):
    video: str
    timeline: NotRequired[list[Moment]]
    explanation: NotRequired[str]


class Predictor:
    def __init__(self, folder: Location, device: str | None = None) -> None:
        self.folder = folder
        self.device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        if self.device.type == "cuda" and not torch.cuda.is_available():
            raise InputError("The device is cuda, but torch finds no GPU here.")
        self.model, self.card = read_model(folder)
        self.views = fixed_views(self.card.views, self.card.model.snippets_per_view)
        to_device(self.model, self.device)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.card.classes

    @cached_property
    def estimator(self) -> Estimator | None:
        config = self.card.flow_config(self.folder)
        trained_on = (self.card.flow_identity or {}).get("version")
        if config and trained_on != (current := config.identity()["version"]):
            log.warning(
                "This model was trained on version %s of %s and now gets version %s, so its "
                "predictions may shift a little.",
                *(trained_on, config.method, current),
            )
        return open_estimator(config) if config else None

    def predict(self, video: VideoPath, top: int = 5) -> Prediction:
        """The likeliest classes of a video file, with each stream's own opinion."""
        opinion = self._opinion(score_clip(self.model, self.clip(video), self.views), top)
        return Prediction(video=str(video), **opinion)

    def timeline(self, video: VideoPath, seconds: float = 3, top: int = 5) -> list[Moment]:
        """A prediction for each stretch of about `seconds`."""
        with self._opened(video) as (path, count):
            fps = probe(path, self.card.frames).fps
            stretches = min(max(round(count / fps / seconds), 1), count // 2)
            edges = np.linspace(0, count, stretches + 1).astype(int).tolist()
            moments = []
            for start, stop in pairwise(edges):
                clip = self._clip(stop - start, partial(self._pick_from, path, start))
                opinion = self._opinion(score_clip(self.model, clip, self.views), top)
                moments.append(Moment(start_seconds=start / fps, end_seconds=stop / fps, **opinion))
            return moments

    def explain(self, video: VideoPath, label: str) -> bytes:
        """A PNG of where each stream sees evidence for a class."""
        picture = explain(self.model, self.clip(video), self.views, self.classes.index(label))
        return cv2.imencode(".png", picture[..., ::-1])[1].tobytes()

    def clip(self, video: VideoPath) -> Clip:
        """What a store would hold of the video, as far as the model's views look."""
        with self._opened(video) as (path, count):
            return self._clip(count, partial(pick_frames, path, self.card.frames))

    @contextmanager
    def _opened(self, video: VideoPath) -> Iterator[tuple[Path, int]]:
        if not (file := locate(video)).is_file():
            raise InputError(f"There is no video file {video}.")
        try:
            with file.local_copy() as path:
                count = count_frames(path, self.card.frames)
                require_two_frames(count)
                yield path, count
        except VideoError as error:
            raise VideoError(f"{video}: {error}") from None

    def _clip(self, count: int, get: Callable[[list[int]], Mapping[int, np.ndarray]]) -> Clip:
        return computed_clip(self.card.model, self.views, count, get, self.estimator)

    def _pick_from(self, path: Path, start: int, rows: list[int]) -> dict[int, np.ndarray]:
        wanted = set(rows)
        frames = read_frames(path, self.card.frames, start + rows[0], start + rows[-1] + 1)
        return {row: frame for row, frame in enumerate(frames, rows[0]) if row in wanted}

    def _opinion(self, scores: dict[str, np.ndarray], top: int) -> Opinion:
        guesses = {
            name: [
                Guess(label=self.classes[label], probability=float(np.exp(each[label])))
                for label in np.argsort(-each, kind="stable")[:top]
            ]
            for name, each in scores.items()
        }
        return Opinion(top=guesses.pop("fused", guesses["rgb"]), streams=guesses)
