"""A saved model of events, applied to recordings."""

from collections.abc import Iterable
from typing import TypedDict

from torch import Tensor

from twostream.events.decoding import find_events
from twostream.inference.dense import dense_features
from twostream.inference.loaded import LoadedModel
from twostream.inference.video_input import Video, open_video
from twostream.models.saved import read_event_model
from twostream.models.temporal import with_fusion
from twostream.storage import Location


class FoundEvent(TypedDict):
    start: float  # seconds after the first frame
    end: float
    label: str
    score: float


class Detector(LoadedModel):
    def __init__(
        self, folder: Location, device: str | None = None, trust_code: bool = False
    ) -> None:
        self.model, card = read_event_model(folder, trust_code)
        super().__init__(folder, self.model, card, device)
        assert card.events is not None
        self.events = card.events

    def detect(self, video: Video, fps: float | None = None) -> list[FoundEvent]:
        """The events of a recording, in order of time."""
        with open_video(video, self.card.frames, fps) as opened:
            return self.events_in(dense_features(self, opened, self.events.step), opened.seconds)

    def events_in(self, features: Iterable[Tensor], seconds: float) -> list[FoundEvent]:
        """From the chunks of features [t,D] of a recording this long."""
        by_network = self.model.temporal.logits(chunk.to(self.device) for chunk in features)
        *_, logits = with_fusion(self.card.model, by_network).values()
        return [
            FoundEvent(start=start, end=end, label=self.classes[label], score=score)
            for start, end, label, score in find_events(
                logits.numpy(), seconds, self.events, self.card.traits
            )
        ]
