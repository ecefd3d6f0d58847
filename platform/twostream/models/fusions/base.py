"""What every fusion of finished streams offers."""

from torch import Tensor, nn

from twostream.models.config import ModelConfig
from twostream.models.features import Features, Widths
from twostream.objectives import OBJECTIVES
from twostream.plugins import load_plugin


class Fusion(nn.Module):
    """Turns what the two streams make of a sample's snippets into one set of logits.

    Its parameters learn on training videos. Streams are overconfident on those, so whatever says
    how far to trust them is fitted by `calibrate`, on videos that they have not seen.
    """

    needs_tokens = False
    needs_logits = False

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.objective = OBJECTIVES[config.objective]

    def summarise(self, rgb: Features, flow: Features) -> Tensor:
        """[B,...]: as much of the work as calibration does not change."""
        raise NotImplementedError

    def decide(self, summary: Tensor) -> Tensor:
        """Logits [B,classes]."""
        raise NotImplementedError

    def calibrate(self, summary: Tensor, targets: Tensor) -> None:
        """Fit `decide` afresh to these samples."""

    def forward(self, rgb: Features, flow: Features) -> Tensor:
        return self.decide(self.summarise(rgb, flow))

    def rgb_weight(self) -> float | None:
        """The RGB stream's share, if the fusion has one number for it; flow has the rest."""
        return None


def build_fusion(config: ModelConfig, rgb: Widths, flow: Widths, classes: int) -> Fusion:
    return load_plugin(config.fusion_spec.path, Fusion)(config, rgb, flow, classes)
