"""What a classifier and a detector have in common once they are loaded."""

import logging
from functools import cached_property

from torch import nn

from twostream.flow.estimator import Estimator, open_estimator
from twostream.models.card import ModelCard
from twostream.models.stream import Encoder
from twostream.storage import Location
from twostream.torch_device import choose_device
from twostream.training.hardware import compute_dtype, to_device

log = logging.getLogger(__name__)


class LoadedModel:
    def __init__(
        self, folder: Location, model: nn.Module, card: ModelCard, device: str | None
    ) -> None:
        self.folder, self.card = folder, card
        self.device = choose_device(device)
        to_device(model, self.device)
        self.encoders: dict[str, Encoder] = dict(model.streams.items())  # type: ignore[operator,union-attr]
        for encoder in self.encoders.values():
            encoder.infer_in(compute_dtype(card.precision, self.device))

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
        if config:  # Flow follows the networks, wherever it was computed for training.
            device = "auto" if self.device.type == "cuda" else "cpu"
            config = config.model_copy(update={"device": device})
        return open_estimator(config) if config else None
