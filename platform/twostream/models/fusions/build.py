"""From `model.fusion` to the module."""

from twostream.models.config import ModelConfig
from twostream.models.fusions.base import Fusion
from twostream.models.fusions.features import Concat, CrossAttention, Gated, Weighted, Widths
from twostream.models.fusions.scores import SvmScores, WeightedScores


def build_fusion(config: ModelConfig, rgb: Widths, flow: Widths, classes: int) -> Fusion:
    match config.fusion:
        case "concat":
            return Concat(config, rgb, flow, classes)
        case "cross_attention":
            return CrossAttention(config, rgb, flow, classes)
        case "weighted":
            return Weighted(config, rgb, flow, classes)
        case "gated":
            return Gated(config, rgb, flow, classes)
        case "svm":
            return SvmScores(classes)
    return WeightedScores(config)
