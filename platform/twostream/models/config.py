"""The `model` section of a recipe."""

import math
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from twostream.config import Config
from twostream.models.fusion_specs import FusionSpec, Temporal, fusion_spec
from twostream.models.stream_config import FlowStreamConfig, StreamConfig
from twostream.plugins import is_import_path
from twostream.sampling.config import FrameInput, sources
from twostream.store.layers import Source

_LONGEST_STEP = 5  # frames; between pictures further apart, flow loses track of things


class ModelConfig(Config):
    rgb: StreamConfig = StreamConfig()
    flow: FlowStreamConfig | None = FlowStreamConfig()
    # A job sets it from the dataset's labels.
    objective: Literal["single_label", "multi_label"] = "single_label"
    fusion: str | None = None  # a name or an import path; unset, the sweep chooses
    end_to_end: bool = False  # train the fusion with both streams; map fusions always are
    segments: int = Field(1, ge=1, le=64)  # snippets in a training sample

    # Score fusions
    rgb_weight: float = Field(0.5, ge=0, le=1)
    combine: Literal["probabilities", "logits"] = "probabilities"

    # Feature fusions
    width: int | None = Field(192, ge=1)  # both streams are projected to it; null: they are not
    dropout: float = Field(0.2, ge=0, lt=1)

    # Map fusions
    layer: str | None = None  # fuse after this layer; unset, after the last convolution's ReLU
    towers: int = Field(1, ge=1, le=2)
    temporal: Literal[Temporal, "auto"] = "average"  # auto: the last that the fusion allows

    @property
    def streams(self) -> dict[str, StreamConfig]:
        return {"rgb": self.rgb} | ({"flow": self.flow} if self.flow else {})

    @property
    def inputs(self) -> dict[str, FrameInput]:
        return {name: stream.input for name, stream in self.streams.items()}

    @property
    def sources(self) -> list[Source]:
        return list(dict.fromkeys(s for input in self.inputs.values() for s in sources(input)))

    @property
    def flow_step(self) -> int:
        """The most frames that a stored field may span, for the flow stream to be made of them."""
        if self.flow is None or self.flow.network:
            return 1
        gap = self.flow.frames_per_field
        fits = gap if self.flow.spread else math.gcd(gap, self.flow.stride)
        return max(step for step in range(1, _LONGEST_STEP + 1) if fits % step == 0)

    @property
    def import_paths(self) -> list[str]:
        """The plug-ins that it is built from."""
        names = [*(stream.backbone for stream in self.streams.values()), self.fusion or ""]
        return sorted(set(filter(is_import_path, names)))

    @property
    def fusion_spec(self) -> FusionSpec:
        return fusion_spec(self.fusion)

    @property
    def is_joint(self) -> bool:
        """Whether the fusion has towers of its own, trained with it."""
        return bool(self.fusion) and (self.end_to_end or self.fusion_spec.end_to_end == "always")

    @property
    def temporal_networks(self) -> list[str]:
        """Those of a model of events: one for each stream, and one for concatenated features."""
        return [*self.streams, *["fused"] * (self.fusion == "concat")]

    @property
    def over_time(self) -> Temporal:
        """How a video's snippets are brought together."""
        return self._allowed_over_time()[-1] if self.temporal == "auto" else self.temporal

    @property
    def snippets_per_view(self) -> int:
        """Averaging takes any number of snippets, but a volume is as deep as in training."""
        return 1 if self.over_time == "average" else self.segments

    def averaging(self) -> Self:
        """The same streams under the one fusion that needs no fitting."""
        fusion = "mean" if self.flow else None
        return self.model_copy(
            update={"fusion": fusion, "end_to_end": False, "temporal": "average"}
        )

    @field_validator("fusion")
    @classmethod
    def _check_fusion(cls, name: str | None) -> str | None:
        fusion_spec(name)
        return name

    @model_validator(mode="after")
    def _refuse_impossible_pairings(self) -> Self:
        if self.flow is None and (self.fusion or self.end_to_end):
            raise ValueError(
                "a fusion needs a flow stream, and model.flow is null; set model.fusion=null too"
            )
        if self.end_to_end and self.fusion and self.fusion_spec.end_to_end == "never":
            raise ValueError(f"{self.fusion} is fitted to finished streams, not end to end")
        if self.over_time not in (allowed := self._allowed_over_time()):
            maps = "map_conv" if self.temporal == "conv3d" else "map_sum, _max, _concat or _conv"
            raise ValueError(
                f"temporal={self.temporal} works on a volume of fused maps, so it needs "
                f"model.segments of 2 or more and {maps}; with fusion={self.fusion} and "
                f"segments={self.segments}, set model.temporal={allowed[-1]}"
            )
        return self

    def _allowed_over_time(self) -> tuple[Temporal, ...]:
        return self.fusion_spec.over_time if self.segments > 1 else ("average",)
