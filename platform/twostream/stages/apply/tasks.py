"""What a model can be asked about each of many videos."""

import base64
import io
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from twostream.config import fingerprint
from twostream.errors import InputError
from twostream.exchange.dense_layouts import Layout
from twostream.models.card import ModelCard
from twostream.stages.apply.ledger import Answer, Video
from twostream.stages.apply.worker import Task
from twostream.storage import Location, locate
from twostream.store.layers import Layer, Source, flow_layers
from twostream.store.reader import Store

if TYPE_CHECKING:
    from twostream.inference.detector import Detector
    from twostream.inference.loaded import LoadedModel
    from twostream.inference.predictor import Predictor


@dataclass(frozen=True)
class Classify(Task):
    top: int = 5
    window: float | None = None  # seconds; if set, each stretch is classified too
    pictures: Location | None = None  # if set, the folder for explanations
    model_name: str = ""  # so that two models' explanations of a video get two files

    title = "predict"

    def check(self, card: ModelCard) -> None:
        if card.events:
            raise InputError("This model finds events; use it with `twostream detect`.")

    def answer(self, model: "Predictor", video: Video) -> Answer:
        prediction, files = model.predict(video.name, self.top), {}
        if self.window:
            prediction["timeline"] = model.timeline(video.name, self.window, self.top)
        if self.pictures:
            mark = fingerprint(ascii((str(locate(video.name)), self.model_name)))[:12]
            file = self.pictures / f"{video.id}-{mark}.png"
            files[file] = model.explain(video.name, prediction["top"][0]["label"])
            prediction["explanation"] = str(file)
        return Answer(video, dict(prediction), files)


@dataclass(frozen=True)
class Detect(Task):
    title = "detect"

    def check(self, card: ModelCard) -> None:
        if not card.events:
            raise InputError("This model classifies clips; use it with `twostream predict`.")

    def answer(self, model: "Detector", video: Video) -> Answer:
        from twostream.inference.dense import dense_features
        from twostream.inference.video_input import open_video

        with open_video(video.name, model.card.frames) as opened:
            features = dense_features(model, opened, model.events.step)
            events = model.events_in(features, opened.seconds)
        return Answer(video, {"seconds": round(opened.seconds, 3), "events": events})


@dataclass(frozen=True)
class DenseFeatures(Task):
    layout: Layout

    title = "export"

    def check(self, card: ModelCard) -> None:
        """Both kinds of model have streams."""

    def id_of(self, name: str) -> str:
        return self.layout.usable_id(super().id_of(name))

    def answer(self, model: "LoadedModel", video: Video) -> Answer:
        from twostream.inference.dense import dense_features
        from twostream.inference.video_input import open_video

        with open_video(video.name, model.card.frames) as opened:
            chunks = [each.numpy() for each in dense_features(model, opened, self.layout.step)]
        features, content = np.concatenate(chunks), io.BytesIO()  # [T,D]
        np.save(content, self.layout.arranged(features))
        about = {"seconds": opened.seconds, "steps": len(features), "width": features.shape[1]}
        return Answer(video, about, {self.layout.features_file(video.id): content.getvalue()})


@dataclass(frozen=True)
class PooledFeatures(Task):
    """Each stream's features, averaged over the views, and the probabilities."""

    store: Location | None = None  # if set, videos are named by their ids in it

    title = "export"

    def check(self, card: ModelCard) -> None:
        if card.events:
            raise InputError(
                "This model finds events, so it has features for each step and none for a whole "
                "video; use --format actionformer or mstcn."
            )
        if self.store:
            _layers_for(card, Store(self.store))

    def shared_file(self, videos: Iterable[Video]) -> Location | None:
        return self.store / "store.json" if self.store else super().shared_file(videos)

    def answer(self, model: "Predictor", video: Video) -> Answer:
        import torch

        from twostream.inference.scoring import encode_clip
        from twostream.sampling.clip import stored_clip

        if self.store:
            layers = _layers_for(model.card, self._opened)
            clip = stored_clip(self._opened.named(video.name), layers, model.card.fps)
        else:
            clip = model.clip(video.name)
        with torch.no_grad():
            encoded = encode_clip(model.model, clip, model.views)
            *_, scores = model.model.decide(encoded).values()
        vectors = {name: encoded[name].pooled[0].mean(0) for name in model.card.model.streams}
        vectors["probabilities"] = model.objective.probabilities(scores[0])
        packed = {
            name: base64.b64encode(each.float().cpu().numpy().tobytes()).decode()
            for name, each in vectors.items()
        }
        return Answer(video, {"predicted": model.classes[int(scores.argmax())], **packed})

    @staticmethod
    def unpack(vector: str) -> np.ndarray:
        return np.frombuffer(base64.b64decode(vector), np.float32)

    def __getstate__(self) -> dict[str, object]:
        return {"store": self.store}  # Each worker opens it for itself.

    @cached_property
    def _opened(self) -> Store:
        assert self.store is not None
        return Store(self.store)


def _layers_for(card: ModelCard, store: Store) -> dict[Source, Layer]:
    """The very layers that the model was trained on, and never merely similar ones."""
    store.require_frames(card.frames)
    layers = flow_layers(card.flow_identity or {}, card.model.sources, card.flow_step)
    for layer in layers.values():
        if layer not in store.flow_layers:
            raise InputError(
                f"The store at {store.root} lacks the model's flow ({layer.name}); extract it "
                f"with flow.method={card.flow and card.flow.method} flow.step={card.flow_step}."
            )
    return layers
