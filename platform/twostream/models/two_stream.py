"""The whole model: the streams, and the fusion that joins them."""

from collections.abc import Mapping
from copy import deepcopy

from torch import Tensor, nn

from twostream.models.config import MAP_FUSIONS, ModelConfig
from twostream.models.features import Features, Inputs
from twostream.models.fusions.base import Fusion
from twostream.models.fusions.build import build_fusion
from twostream.models.fusions.features import Widths
from twostream.models.fusions.maps import MapFusion
from twostream.models.fusions.scores import WeightedScores
from twostream.models.stream import Stream

_JOINT = "joint."


class EndToEnd(nn.Module):
    """Two streams trained together under a fusion of their scores or features."""

    def __init__(self, config: ModelConfig, rgb: Stream, flow: Stream) -> None:
        super().__init__()
        self.rgb, self.flow = rgb, flow
        self.fusion = fusion_for(config, rgb, flow)
        for stream in (rgb, flow):  # a fusion of features leaves the streams' classifiers unused
            stream.head.requires_grad_(isinstance(self.fusion, WeightedScores))

    def encode(self, inputs: Inputs) -> dict[str, Features]:
        return {s.name: s.encode(inputs, self.fusion.needs_tokens) for s in (self.rgb, self.flow)}

    def decide(self, encoded: dict[str, Features]) -> Tensor:
        return self.fusion(encoded["rgb"], encoded["flow"])

    def forward(self, inputs: Inputs) -> Tensor:
        return self.decide(self.encode(inputs))


def fusion_for(config: ModelConfig, rgb: Stream, flow: Stream) -> Fusion:
    widths = [Widths(stream.backbone.width, stream.backbone.token_width) for stream in (rgb, flow)]
    return build_fusion(config, widths[0], widths[1], rgb.head.out_features)


class TwoStreamModel(nn.Module):
    """`streams` are always the streams as trained alone, so their scores are real baselines.

    A `fusion` works on what they give. A `joint` network starts from copies of them.
    """

    def __init__(
        self, config: ModelConfig, classes: int, streams: Mapping[str, Stream] | None = None
    ) -> None:
        super().__init__()
        self.config = config
        own = streams or {
            name: Stream(name, each, classes) for name, each in config.streams.items()
        }
        self.streams = nn.ModuleDict(own)
        self._streams = dict(own)
        self.fusion: Fusion | None = None
        self.joint: EndToEnd | MapFusion | None = None
        if config.is_joint:
            kind = MapFusion if config.fusion in MAP_FUSIONS else EndToEnd
            self.joint = kind(config, deepcopy(own["rgb"]), deepcopy(own["flow"]))
        elif config.flow:
            self.fusion = fusion_for(config, own["rgb"], own["flow"])

    def stream(self, name: str) -> Stream:
        return self._streams[name]

    def encode(self, inputs: Inputs) -> dict[str, Features]:
        """The costly half. Its results for more snippets can be concatenated along K."""
        with_tokens = self.fusion is not None and self.fusion.needs_tokens
        encoded = {name: each.encode(inputs, with_tokens) for name, each in self._streams.items()}
        if self.joint:
            encoded |= {_JOINT + name: part for name, part in self.joint.encode(inputs).items()}
        return encoded

    def decide(self, encoded: dict[str, Features]) -> dict[str, Tensor]:
        """Log probabilities [B,classes] under "rgb" and, with flow, "flow" and "fused"."""
        logits = {name: encoded[name].logits.mean(1) for name in self._streams}
        if self.fusion:
            logits["fused"] = self.fusion(encoded["rgb"], encoded["flow"])
        if self.joint:
            own = {k.removeprefix(_JOINT): v for k, v in encoded.items() if k.startswith(_JOINT)}
            logits["fused"] = self.joint.decide(own)
        return {name: each.float().log_softmax(-1) for name, each in logits.items()}

    def forward(self, inputs: Inputs) -> dict[str, Tensor]:
        return self.decide(self.encode(inputs))
