"""A saved model, applied to video files."""

import logging
import os
from collections.abc import Iterator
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
from twostream.inference.scoring import encode_clip, score_encoded
from twostream.models.saved import read_model
from twostream.objectives import OBJECTIVES
from twostream.sampling.clip import Clip
from twostream.sampling.timing import Timing
from twostream.sampling.views import fixed_views
from twostream.storage import Location, locate
from twostream.training.hardware import compute_dtype, to_device
from twostream.video.decode import frame_times, pick_frames
from twostream.video.errors import VideoError
from twostream.video.files import local_video

log = logging.getLogger(__name__)

VideoPath = str | os.PathLike[str] | Location


class ClassProbability(TypedDict):
    label: str
    probability: float


class Classification(TypedDict):
    top: list[ClassProbability]  # the whole model's, likeliest first
    streams: dict[str, list[ClassProbability]]
    labels: NotRequired[list[ClassProbability]]  # of a multi-label model: all that are present


class Window(Classification):
    start_seconds: float
    end_seconds: float


class Prediction(Classification):
    video: str
    timeline: NotRequired[list[Window]]
    explanation: NotRequired[str]


class Predictor:
    def __init__(
        self, folder: Location, device: str | None = None, trust_code: bool = False
    ) -> None:
        self.folder = folder
        self.device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        if self.device.type == "cuda" and not torch.cuda.is_available():
            raise InputError("The device is cuda, but torch finds no GPU here.")
        self.model, self.card = read_model(folder, trust_code)
        self.objective = OBJECTIVES[self.card.model.objective]
        self.views = fixed_views(self.card.views, self.card.model.snippets_per_view)
        to_device(self.model, self.device)
        for name in self.card.model.streams:
            self.model.stream(name).infer_in(compute_dtype(self.card.precision, self.device))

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
        """The likeliest classes of a video file, by the whole model and by each stream."""
        return Prediction(video=str(video), **self._classify(self.clip(video), top))

    def timeline(self, video: VideoPath, seconds: float = 3, top: int = 5) -> list[Window]:
        """A prediction for each window of about `seconds`."""
        with self._opened(video) as (path, times):
            duration = float(times[-1]) * len(times) / (len(times) - 1)
            count = min(max(round(duration / seconds), 1), len(times) // 2)
            return [
                Window(
                    start_seconds=start,
                    end_seconds=end,
                    **self._classify(self._clip(path, times, start, end), top),
                )
                for start, end in pairwise(np.linspace(0, duration, count + 1).tolist())
            ]

    def explain(self, video: VideoPath, label: str) -> bytes:
        """A PNG of where each stream sees evidence for a class."""
        picture = explain(self.model, self.clip(video), self.views, self.classes.index(label))
        return cv2.imencode(".png", picture[..., ::-1])[1].tobytes()

    def clip(self, video: VideoPath) -> Clip:
        """What a store would hold of the video, as far as the model's views look."""
        with self._opened(video) as (path, times):
            return self._clip(path, times)

    @contextmanager
    def _opened(self, video: VideoPath) -> Iterator[tuple[Path, np.ndarray]]:
        """A local path, and the time of each frame."""
        if not ((file := locate(video)).is_file() or file.is_folder()):
            raise InputError(f"There is no video file {video}.")
        try:
            with local_video(file) as path:
                times = frame_times(path, self.card.frames)
                require_two_frames(len(times))
                yield path, times
        except VideoError as error:
            raise VideoError(f"{video}: {error}") from None

    def _clip(
        self, path: Path, times: np.ndarray, start: float = 0, end: float | None = None
    ) -> Clip:
        card = self.card
        timing = Timing.of(times, card.fps, card.flow_step, start, end)
        get_frames = partial(pick_frames, path, card.frames)
        return computed_clip(card.model, self.views, timing, get_frames, self.estimator)

    def _classify(self, clip: Clip, top: int) -> Classification:
        scores = score_encoded(self.model, encode_clip(self.model, clip, self.views))
        ranked = {}
        for name, each in scores.items():
            probabilities = self.objective.probabilities(torch.from_numpy(each)).tolist()
            ranked[name] = [
                ClassProbability(label=self.classes[label], probability=probabilities[label])
                for label in np.argsort(-each, kind="stable")
            ]
        *_, whole = ranked
        streams = {name: ranked[name][:top] for name in self.card.model.streams}
        result = Classification(top=ranked[whole][:top], streams=streams)
        if self.objective.has_thresholds:
            thresholds = dict(zip(self.classes, self.card.thresholds.get(whole, ()), strict=False))
            result["labels"] = [
                each
                for each in ranked[whole]
                if each["probability"] >= thresholds.get(each["label"], 0.5)
            ]
        return result
