"""Small random video models, saved as the transformers library saves real ones."""

import torch
import transformers

from twostream.models.backbones.build import build_backbone
from twostream.models.backbones.hub import describe
from twostream.models.intake import Intake
from twostream.models.stream_config import StreamConfig

SIZE, LENGTH = 32, 4
_WIDTHS = {"hidden_size": 24, "num_attention_heads": 2, "intermediate_size": 16}
_ENCODER = _WIDTHS | {"num_hidden_layers": 2, "image_size": SIZE, "num_frames": LENGTH}
_FRAMES = {"mit_hidden_size": 16, "mit_intermediate_size": 16, "mit_num_attention_heads": 2}
_PRISM = _WIDTHS | {"image_size": SIZE, "num_frames": LENGTH, "tubelet_size": [1, 8, 8]}
_PRISM |= {"num_spatial_layers": 1, "num_temporal_layers": 1, "num_auxiliary_layers": 1}
_TEXT = _WIDTHS | {"num_hidden_layers": 1, "vocab_size": 10}

# The class that checkpoints are published as, its settings, and its processor.
FAMILIES = {
    "xclip": (
        "XCLIPModel",
        {
            "vision_config": _ENCODER | _FRAMES | {"patch_size": 8},
            "text_config": _TEXT,
            "projection_dim": 16,
        },
        "VideoMAEImageProcessor",
    ),
    "vjepa2": (
        "VJEPA2Model",
        {"hidden_size": 24, "num_attention_heads": 2, "num_hidden_layers": 2, "patch_size": 8}
        | {"crop_size": SIZE, "frames_per_clip": LENGTH, "pred_num_hidden_layers": 1},
        "VJEPA2VideoProcessor",
    ),
    "videomae": (
        "VideoMAEForVideoClassification",
        _ENCODER | {"patch_size": 8},
        "VideoMAEVideoProcessor",
    ),
    "timesformer": (
        "TimesformerForVideoClassification",
        _ENCODER | {"patch_size": 8},
        "TimesformerVideoProcessor",
    ),
    "vivit": (
        "VivitForVideoClassification",
        _ENCODER | {"tubelet_size": [2, 8, 8]},
        "VivitImageProcessor",
    ),
    "videoprism": ("VideoPrismVisionModel", _PRISM, "LlavaOnevisionVideoProcessor"),
    "videoprism-with-text": (
        "VideoPrismClipModel",
        {"vision_config": _PRISM, "text_config": _TEXT},
        "LlavaOnevisionVideoProcessor",
    ),
}


@torch.no_grad()
def save_video_model(family, folder, seed=0):
    """Returns the library's model and processor."""
    class_name, settings, processor_name = FAMILIES[family]
    model_class = getattr(transformers, class_name)
    torch.manual_seed(seed)
    model = model_class(model_class.config_class(**settings)).eval()
    for name, parameter in model.named_parameters():
        if "fc_norm" not in name:  # Many start as zeros, which would hide one left unloaded.
            parameter.add_(torch.randn_like(parameter), alpha=0.1)
    colours = {"image_mean": [0.3, 0.4, 0.6], "image_std": [0.2, 0.3, 0.25]}
    processor = getattr(transformers, processor_name)(**colours)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return model, processor


def described(backbone, config_class=StreamConfig, **settings):
    config = config_class(backbone=str(backbone), **settings)
    return config.model_copy(update=describe(config, "model.rgb"))


def pretrained(config):
    backbone = build_backbone(config, initialise=False).eval()
    backbone.load_pretrained()
    return backbone


def features_of(backbone, config, frames):
    """From uint8 frames [T,S,S,3], as a stream computes them."""
    snippets = torch.as_tensor(frames).permute(0, 3, 1, 2)[None, None] / 255
    return backbone.features(Intake(config, backbone)(snippets))
