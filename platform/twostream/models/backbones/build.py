"""From a backbone's name to the network."""

from twostream.errors import InputError
from twostream.models.backbones import hub
from twostream.models.backbones.base import Backbone
from twostream.models.backbones.c3d import C3d
from twostream.models.backbones.cnn_m import CnnM
from twostream.models.backbones.each_frame import EachFrame
from twostream.models.backbones.grid import Grid
from twostream.models.backbones.slowfast import SlowFast
from twostream.models.backbones.video import VideoBackbone
from twostream.models.stream_config import FlowStreamConfig, StreamConfig
from twostream.plugins import is_import_path, load_plugin

OWN_BACKBONES = ("cnn_m", "i3d", "c3d", "slowfast", "grid")


def build_backbone(config: StreamConfig, initialise: bool = True) -> Backbone:
    """The network, with random weights.

    With `initialise=False` its weights may be uninitialised memory, so all must then be loaded.
    """
    takes_flow = isinstance(config, FlowStreamConfig) and not config.picture
    backbone = _construct(config, takes_flow, initialise)
    backbone.takes_flow = takes_flow
    if config.spread and not backbone.takes_clips:
        backbone = EachFrame(backbone, config.length)
    if config.pooling == "change":
        if not isinstance(backbone, VideoBackbone):
            raise InputError(
                "pooling=change needs a video model of transformers or torchvision, or an image "
                f"model with spread=true, which {config.backbone} is not; set pooling=model."
            )
        backbone.use_change_pooling()
    return backbone


def _construct(config: StreamConfig, takes_flow: bool, initialise: bool) -> Backbone:
    # timm, torchvision and transformers each take seconds to import, so only the one in use is.
    name, channels = config.backbone, 2 if takes_flow else 3
    image_channels = channels if config.spread else channels * config.length
    match name:
        case "cnn_m":
            return CnnM(image_channels, config.dropout, second_norm=not takes_flow)
        case "c3d":
            return C3d(channels, config.dropout)
        case "slowfast":
            return SlowFast(channels)
        case "grid":
            return Grid(image_channels)
        case "i3d":
            from twostream.models.backbones.i3d import InflatedInception

            return InflatedInception(channels)
    if is_import_path(name):
        plugin = load_plugin(name, Backbone)
        return plugin(channels if plugin.takes_clips else image_channels)
    architecture = config.architecture or hub.describe(config, "the stream").get("architecture")
    if architecture and name.startswith(hub.TORCHVISION):
        from twostream.models.backbones.torchvision_model import torchvision_backbone

        return torchvision_backbone(name.removeprefix(hub.TORCHVISION), architecture, channels)
    if architecture:
        from twostream.models.backbones.transformers_model import transformers_backbone

        return transformers_backbone(config, architecture, channels, initialise)
    from twostream.models.backbones.timm_model import TimmBackbone, check_name

    check_name(name, OWN_BACKBONES)
    return TimmBackbone(name, image_channels, config.size, config.dropout)
