"""A saved model, applied to video files."""

from itertools import pairwise
from typing import NotRequired, TypedDict

import numpy as np
import torch

from twostream.inference.computed_clip import computed_clip
from twostream.inference.explain import explanation
from twostream.inference.loaded import LoadedModel
from twostream.inference.scoring import encode_clip, score_encoded
from twostream.inference.video_input import OpenVideo, Video, VideoFile, open_video
from twostream.models.saved import read_familiar, read_model
from twostream.objectives import OBJECTIVES
from twostream.sampling.clip import Clip
from twostream.sampling.timing import Timing
from twostream.sampling.views import fixed_views
from twostream.storage import Location


class ClassProbability(TypedDict):
    label: str
    probability: float


class Classification(TypedDict):
    top: list[ClassProbability]  # the whole model's, likeliest first
    streams: dict[str, list[ClassProbability]]
    unknown: bool  # whether the video is unlike all that the model was trained on
    labels: NotRequired[list[ClassProbability]]  # of a multi-label model: all that are present


class Window(Classification):
    start_seconds: float
    end_seconds: float


class Prediction(Classification):
    video: str
    timeline: NotRequired[list[Window]]
    explanation: NotRequired[str]


class Predictor(LoadedModel):
    def __init__(
        self, folder: Location, device: str | None = None, trust_code: bool = False
    ) -> None:
        self.model, card = read_model(folder, trust_code)
        super().__init__(folder, self.model, card, device)
        self.objective = OBJECTIVES[card.model.objective]
        self.views = fixed_views(card.views, card.model.snippets_per_view)
        width = sum(encoder.widths.pooled for encoder in self.encoders.values())
        self.familiar = read_familiar(folder, card, width)

    def predict(self, video: Video, top: int = 5, fps: float | None = None) -> Prediction:
        """The likeliest classes of a video, by the whole model and by each stream."""
        name = str(video) if isinstance(video, VideoFile) else ""
        return Prediction(video=name, **self.classify(self.clip(video, fps), top))

    def timeline(
        self, video: Video, seconds: float = 3, top: int = 5, fps: float | None = None
    ) -> list[Window]:
        """A prediction for each window of about `seconds`."""
        with open_video(video, self.card.frames, fps) as opened:
            count = min(max(round(opened.seconds / seconds), 1), len(opened.times) // 2)
            return [
                Window(
                    start_seconds=start,
                    end_seconds=end,
                    **self.classify(self._clip(opened, start, end), top),
                )
                for start, end in pairwise(np.linspace(0, opened.seconds, count + 1).tolist())
            ]

    def explain(self, video: Video, label: str, fps: float | None = None) -> bytes:
        """A PNG of where each stream sees evidence for a class."""
        return explanation(self.model, self.card, self.clip(video, fps), self.views, label)

    def clip(self, video: Video, fps: float | None = None) -> Clip:
        """What a store would hold of the video, as far as the model's views look."""
        with open_video(video, self.card.frames, fps) as opened:
            return self._clip(opened)

    def _clip(self, video: OpenVideo, start: float = 0, end: float | None = None) -> Clip:
        def get_frames(rows: list[int]) -> dict[int, np.ndarray]:
            return dict(zip(rows, video.read(rows), strict=True))

        card = self.card
        timing = Timing.of(video.times, card.fps, card.flow_step, start, end)
        return computed_clip(card.model, self.views, timing, get_frames, self.estimator)

    def classify(self, clip: Clip, top: int) -> Classification:
        encoded = encode_clip(self.model, clip, self.views)
        scores = score_encoded(self.model, encoded)
        unknown = self.familiar is not None and self.familiar.novelty(encoded).item() > 1
        ranked = {}
        for name, each in scores.items():
            probabilities = self.objective.probabilities(torch.from_numpy(each)).tolist()
            ranked[name] = [
                ClassProbability(label=self.classes[label], probability=probabilities[label])
                for label in np.argsort(-each, kind="stable")
            ]
        *_, whole = ranked
        streams = {name: ranked[name][:top] for name in self.card.model.streams}
        result = Classification(top=ranked[whole][:top], streams=streams, unknown=unknown)
        if self.objective.has_thresholds:
            thresholds = dict(zip(self.classes, self.card.thresholds.get(whole, ()), strict=False))
            result["labels"] = [
                each
                for each in ranked[whole]
                if each["probability"] >= thresholds.get(each["label"], 0.5)
            ]
        return result
