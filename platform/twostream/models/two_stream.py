"""The whole model: the streams, and the fusion that joins them."""

from collections.abc import Mapping
from copy import deepcopy

from torch import Tensor, nn

from twostream.models.config import ModelConfig
from twostream.models.features import Features, Inputs
from twostream.models.fusions.base import Fusion, build_fusion
from twostream.models.fusions.maps import MapFusion
from twostream.models.stream import Stream
from twostream.objectives import OBJECTIVES
from twostream.plugins import load_plugin

_JOINT = "joint."


class EndToEnd(nn.Module):
    """Two streams trained together under a fusion of their scores or features."""

    def __init__(self, config: ModelConfig, rgb: Stream, flow: Stream) -> None:
        super().__init__()
        self.rgb, self.flow = rgb, flow
        self.fusion = build_fusion(config, rgb.widths, flow.widths, rgb.head.out_features)
        for stream in (rgb, flow):
            stream.head.requires_grad_(self.fusion.needs_logits)

    def encode(self, inputs: Inputs) -> dict[str, Features]:
        return {s.name: s.encode(inputs, self.fusion.needs_tokens) for s in (self.rgb, self.flow)}

    def decide(self, encoded: dict[str, Features]) -> Tensor:
        return self.fusion(encoded["rgb"], encoded["flow"])

    def forward(self, inputs: Inputs) -> Tensor:
        return self.decide(self.encode(inputs))

    def towers(self) -> list[nn.Module]:
        return [self.rgb.backbone, self.flow.backbone]

    def rgb_weight(self) -> float | None:
        return self.fusion.rgb_weight()


Joint = EndToEnd | MapFusion
"""A fusion with towers of its own, which are trained with it."""


def build_joint(config: ModelConfig, rgb: Stream, flow: Stream) -> Joint:
    spec = config.fusion_spec
    return (load_plugin(spec.path) if spec.end_to_end == "always" else EndToEnd)(config, rgb, flow)


class TwoStreamModel(nn.Module):
    """`streams` are always the streams as trained alone, so their scores are real baselines.

    A `fusion` works on what they give. A `joint` network starts from copies of them.
    """

    def __init__(self, config: ModelConfig, streams: Mapping[str, Stream]) -> None:
        super().__init__()
        self.config = config
        self.streams = nn.ModuleDict(streams)
        self._streams = dict(streams)
        self.fusion: Fusion | None = None
        self.joint: Joint | None = None
        if config.flow:
            rgb, flow = streams["rgb"], streams["flow"]
            if config.is_joint:
                self.joint = build_joint(config, deepcopy(rgb), deepcopy(flow))
            else:
                self.fusion = build_fusion(config, rgb.widths, flow.widths, rgb.head.out_features)

    def stream(self, name: str) -> Stream:
        return self._streams[name]

    def encode(self, inputs: Inputs) -> dict[str, Features]:
        """The costly half. Its results for more snippets can be concatenated along K."""
        with_tokens = self.fusion is not None and self.fusion.needs_tokens
        encoded = {name: each.encode(inputs, with_tokens) for name, each in self._streams.items()}
        if self.joint:
            encoded |= {_JOINT + name: each for name, each in self.joint.encode(inputs).items()}
        return encoded

    def decide(self, encoded: dict[str, Features]) -> dict[str, Tensor]:
        """Scores [B,classes] under "rgb" and, with flow, "flow" and "fused"."""
        return decide(self.config, encoded, self.fusion, self.joint)

    def forward(self, inputs: Inputs) -> dict[str, Tensor]:
        return self.decide(self.encode(inputs))


def decide(
    config: ModelConfig,
    encoded: Mapping[str, Features],
    fusion: Fusion | None,
    joint: Joint | None = None,
) -> dict[str, Tensor]:
    """It needs no backbone, so cached features are scored by it too."""
    logits = {name: encoded[name].logits.mean(1) for name in config.streams}
    if fusion:
        logits["fused"] = fusion(encoded["rgb"], encoded["flow"])
    if joint:
        own = {k.removeprefix(_JOINT): v for k, v in encoded.items() if k.startswith(_JOINT)}
        logits["fused"] = joint.decide(own)
    return {name: OBJECTIVES[config.objective].normalise(each) for name, each in logits.items()}


def blank_model(config: ModelConfig, classes: int, initialise: bool = True) -> TwoStreamModel:
    streams = {
        name: Stream(name, each, classes, initialise) for name, each in config.streams.items()
    }
    return TwoStreamModel(config, streams)
