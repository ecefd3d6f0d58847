"""The settings of one stream."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from twostream.config import Config
from twostream.sampling.config import FlowInput, FrameInput

NAMED_WEIGHTS = ("imagenet", "pretrained", "scratch")  # Any other value is a path or a URI.


class StreamConfig(FrameInput):
    backbone: str = "resnet18.a1_in1k"  # see docs/backbones.md
    weights: str = "imagenet"  # or "scratch", a weights file, or a saved model
    dropout: float = Field(0.0, ge=0, lt=1)
    pooling: Literal["model", "change"] = "model"  # "change" keeps the order of time
    head: Literal["linear", "attentive"] = "linear"
    tokens: int = Field(64, ge=1)  # the most of a view that a head or a fusion attends to
    # Filled in from a video model's own files, so that a saved model can be built offline.
    architecture: dict[str, Any] | None = None

    @property
    def input(self) -> FrameInput:
        return FrameInput(**self.model_dump(include=set(FrameInput.model_fields)))


class FlowNetworkConfig(Config):
    """torchvision's small RAFT, computing flow inside the model from the stored frames."""

    weights: str = "pretrained"  # or "scratch", a weights file, or a saved model
    trainable: bool = False
    iterations: int = Field(6, ge=1)


class FlowStreamConfig(FlowInput, StreamConfig):
    bound: float = Field(20, gt=0)  # flow is clipped here, and a picture is fully coloured
    unit: float = Field(5, gt=0)  # the pixels of motion that the backbone sees as 1
    picture: bool = False  # whether the backbone sees each field colour-coded, as an RGB image
    network: FlowNetworkConfig | None = None

    @property
    def input(self) -> FrameInput:
        if self.network:
            return FrameInput(size=self.size, length=self.length + 1, stride=self.stride)
        return FlowInput(**self.model_dump(include=set(FlowInput.model_fields)))

    @model_validator(mode="after")
    def _check_network(self) -> Self:
        if self.network and self.stacking != "stack":
            raise ValueError(f"a flow network gives plain stacks, not {self.stacking} ones")
        if self.network and self.spread:
            raise ValueError("a flow network needs neighbouring frames, so spread must be false")
        if self.network and (self.size < 128 or self.size % 8):
            raise ValueError("a flow network needs a size of 128 or more that 8 divides")
        return self
