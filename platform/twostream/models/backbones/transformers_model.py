"""The video encoders of the transformers library."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, ClassVar

import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional as F
from transformers.initialization import no_init_weights
from transformers.utils import logging

from twostream.errors import InputError
from twostream.models.backbones.adaptation import load_adapted
from twostream.models.backbones.base import Backbone
from twostream.models.backbones.hub import TRANSFORMERS, network_settings
from twostream.models.backbones.hub_files import ModelFiles
from twostream.models.backbones.video import VideoBackbone
from twostream.models.stream_config import StreamConfig


class TransformersBackbone(VideoBackbone):
    """Its features are the last hidden states, [N,tokens,token_width]."""

    model_class: ClassVar[str]  # by name, since importing each takes time
    model_options: ClassVar[dict[str, Any]] = {}
    load_options: ClassVar[dict[str, Any]] = {}
    block_lists: ClassVar[tuple[str, ...]] = ("encoder.layer",)
    has_class_token = False

    def __init__(
        self, stream: StreamConfig, architecture: dict[str, Any], channels: int, initialise: bool
    ) -> None:
        super().__init__()
        self._source = stream.backbone.removeprefix(TRANSFORMERS)
        self._architecture = architecture
        self._class = getattr(transformers, self.model_class)
        with nullcontext() if initialise else no_init_weights(), _quiet():
            self.net = self._class(self._config(channels), **self.model_options)
        self.trim()
        vision = getattr(self.net.config, "vision_config", self.net.config)
        patch = getattr(vision, "patch_size", None) or vision.tubelet_size
        self.side = stream.size // (patch if isinstance(patch, int) else patch[-1])
        self.mean, self.std = architecture["mean"], architecture["std"]
        self.width = self.token_width = self.step_width = vision.hidden_size

    def settings(self, published: dict[str, Any], channels: int) -> dict[str, Any]:
        return published | {"num_channels": channels}

    def trim(self) -> None:
        """Drop what video features do not need, and register the rest in the order of its use."""

    def features(self, images: Tensor) -> Tensor:
        return self.net(images.transpose(1, 2)).last_hidden_state

    def summary(self, features: Tensor) -> Tensor:
        return features[:, 0] if self.has_class_token else features.mean(1)

    def tokens(self, features: Tensor) -> Tensor:
        return features

    def volume(self, features: Tensor) -> Tensor:
        patches = features[:, int(self.has_class_token) :]
        return patches.unflatten(1, (-1, self.side, self.side)).movedim(-1, 1)

    def blocks(self) -> list[nn.Module]:
        return [block for path in self.block_lists for block in self.net.get_submodule(path)]

    def load_pretrained(self) -> None:
        files = ModelFiles(self._source, self._architecture.get("revision"))
        file = files.first_of("model.safetensors", "pytorch_model.bin")
        if not (folder := file.parent if file else files.folder):
            raise InputError(f"{self._source} has no model.safetensors or pytorch_model.bin")
        with _quiet():  # The library reads the file, since it knows older names for the tensors.
            published, report = self._class.from_pretrained(
                folder,
                config=self._config(channels=3),
                dtype=torch.float32,
                ignore_mismatched_sizes=True,
                output_loading_info=True,
                **self.model_options,
                **self.load_options,
            )
        random = {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}
        weights = {k: v for k, v in published.state_dict().items() if k not in random}
        load_adapted(self.net, weights, self.takes_flow)

    def own_names(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        return {f"net.{name}": tensor for name, tensor in weights.items()}

    def _config(self, channels: int) -> Any:
        published = network_settings(self._architecture["config"])
        return self._class.config_class.from_dict(self.settings(published, channels))


class XClip(TransformersBackbone):
    """The vision tower and the transformer over its frames. Its features are [N*T,1+P,D]."""

    model_class = "XCLIPModel"
    block_lists = ("vision_model.encoder.layers",)

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.length = self.net.config.vision_config.num_frames
        self.width = self.net.config.projection_dim
        self.step_width += self.width

    def settings(self, published: dict[str, Any], channels: int) -> dict[str, Any]:
        vision = super().settings(published.get("vision_config", {}), channels)
        no_text = {"num_hidden_layers": 0, "vocab_size": 3}
        return published | {"vision_config": vision, "text_config": no_text, "prompt_layers": 0}

    def trim(self) -> None:
        del self.net.text_model, self.net.text_projection, self.net.logit_scale
        del self.net.prompts_generator, self.net.prompts_visual_layernorm
        del self.net.prompts_visual_projection
        _register_last(self.net.vision_model, "encoder", "post_layernorm")

    def features(self, images: Tensor) -> Tensor:
        tower = self.net.vision_model
        return tower.post_layernorm(tower(images.transpose(1, 2).flatten(0, 1)).last_hidden_state)

    def summary(self, features: Tensor) -> Tensor:
        return self._across_frames(features).mean(1)

    def steps(self, features: Tensor) -> Tensor:
        class_tokens = features[:, 0].unflatten(0, (-1, self.length))
        return torch.cat([self._across_frames(features), class_tokens], dim=2)

    def tokens(self, features: Tensor) -> Tensor:
        return features.unflatten(0, (-1, self.length)).flatten(1, 2)

    def volume(self, features: Tensor) -> Tensor:
        return super().volume(self.tokens(features[:, 1:]))

    def _across_frames(self, features: Tensor) -> Tensor:
        frames = self.net.visual_projection(features[:, 0]).unflatten(0, (-1, self.length))
        return self.net.mit(frames).last_hidden_state  # [N,T,projection_dim]


class VJepa2(TransformersBackbone):
    model_class = "VJEPA2Model"

    def settings(self, published: dict[str, Any], channels: int) -> dict[str, Any]:
        return published | {"in_chans": channels, "pred_num_hidden_layers": 0}

    def trim(self) -> None:
        del self.net.predictor

    def features(self, images: Tensor) -> Tensor:
        return self.net.encoder(images.transpose(1, 2)).last_hidden_state


class VideoMae(TransformersBackbone):
    model_class = "VideoMAEModel"

    def summary(self, features: Tensor) -> Tensor:
        """Normalised as in VideoMAE's classifier, since its encoder may end without a norm."""
        return F.layer_norm(features.mean(1), (self.width,))


class TimeSformer(TransformersBackbone):
    model_class = "TimesformerModel"
    has_class_token = True

    def volume(self, features: Tensor) -> Tensor:
        """Time is the last axis of its tokens, where it is the first in other models."""
        return features[:, 1:].unflatten(1, (self.side, self.side, -1)).permute(0, 4, 3, 1, 2)


class ViViT(TransformersBackbone):
    model_class = "VivitModel"
    model_options: ClassVar = {"add_pooling_layer": False}
    block_lists = ("layers",)
    has_class_token = True


class VideoPrism(TransformersBackbone):
    model_class = "VideoPrismVisionModel"
    load_options: ClassVar = {"key_mapping": {r"^video_model\.vision_model\.": ""}}
    block_lists = ("spatial_layers", "temporal_layers")

    def settings(self, published: dict[str, Any], channels: int) -> dict[str, Any]:
        return super().settings(published.get("vision_config", published), channels)

    def trim(self) -> None:
        _register_last(self.net, "layernorm2")


_BY_MODEL_TYPE: dict[str, type[TransformersBackbone]] = {
    "xclip": XClip,
    "vjepa2": VJepa2,
    "videomae": VideoMae,
    "timesformer": TimeSformer,
    "vivit": ViViT,
    "videoprism": VideoPrism,
    "videoprism_vision_model": VideoPrism,
}


def transformers_backbone(
    stream: StreamConfig, architecture: dict[str, Any], channels: int, initialise: bool
) -> Backbone:
    family = _BY_MODEL_TYPE[architecture["config"]["model_type"]]
    return family(stream, architecture, channels, initialise)


def _register_last(parent: nn.Module, *names: str) -> None:
    for name in names:
        child = getattr(parent, name)
        delattr(parent, name)
        setattr(parent, name, child)


@contextmanager
def _quiet() -> Iterator[None]:
    """Hide the library's progress bar, and its list of the tensors that we have no use for."""
    verbosity, had_bar = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bar:
            logging.enable_progress_bar()
