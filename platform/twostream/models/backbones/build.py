"""From a backbone's name to the network."""

import timm

from twostream.errors import InputError, did_you_mean
from twostream.models.backbones.base import Backbone
from twostream.models.backbones.c3d import C3d
from twostream.models.backbones.cnn_m import CnnM
from twostream.models.backbones.grid import Grid
from twostream.models.backbones.i3d import InflatedInception
from twostream.models.backbones.slowfast import SlowFast
from twostream.models.backbones.timm_model import TimmBackbone
from twostream.models.config import FlowStreamConfig, StreamConfig

OWN_BACKBONES = ("cnn_m", "i3d", "c3d", "slowfast", "grid")


def build_backbone(config: StreamConfig) -> Backbone:
    """With random weights."""
    is_flow = isinstance(config, FlowStreamConfig)
    channels = 2 if is_flow else 3
    stacked = channels * config.length
    match config.backbone:
        case "cnn_m":
            return CnnM(stacked, config.dropout, second_norm=not is_flow)
        case "i3d":
            return InflatedInception(channels)
        case "c3d":
            return C3d(channels, config.dropout)
        case "slowfast":
            return SlowFast(channels)
        case "grid":
            return Grid(stacked)
    name = config.backbone
    if not timm.is_model(name) or ("." in name and name not in timm.list_models(include_tags=True)):
        known = [*OWN_BACKBONES, *timm.list_models(include_tags="." in name)]
        raise InputError(f"There is no backbone {name!r}{did_you_mean(name, known)}")
    return TimmBackbone(name, stacked, config.size, config.dropout)
