"""What a published video model says of itself, read without importing torch or transformers."""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

from twostream.config import fingerprint
from twostream.errors import InputError, did_you_mean
from twostream.models.backbones.hub_files import ModelFiles
from twostream.models.stream_config import StreamConfig

TRANSFORMERS, TORCHVISION = "transformers:", "torchvision:"

Colour = tuple[float, float, float]
_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_KINETICS = (0.43216, 0.394666, 0.37645), (0.22803, 0.22145, 0.216989)
_HALVES = (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)


class _Input(NamedTuple):
    size: int
    length: int
    normalisation: tuple[Colour, Colour]  # the mean and the deviation of RGB from 0 to 1
    is_fixed: bool = True  # whether position embeddings tie the model to this size and length


_TORCHVISION_INPUTS = {
    **dict.fromkeys(("r3d_18", "mc3_18", "r2plus1d_18"), _Input(112, 16, _KINETICS, False)),
    "s3d": _Input(224, 64, _KINETICS, False),
    **dict.fromkeys(("mvit_v1_b", "mvit_v2_s"), _Input(224, 16, ((0.45,) * 3, (0.225,) * 3))),
    **dict.fromkeys(("swin3d_t", "swin3d_s", "swin3d_b"), _Input(224, 32, _IMAGENET, False)),
}

# By `model_type`: what transformers assumes where a model's files are silent.
_TRANSFORMERS_INPUTS = {
    "xclip": _Input(224, 8, _IMAGENET),
    "vjepa2": _Input(256, 64, _IMAGENET, False),
    "videomae": _Input(224, 16, _HALVES),
    "timesformer": _Input(224, 8, _IMAGENET),
    "vivit": _Input(224, 32, _HALVES),
    "videoprism": _Input(288, 16, ((0, 0, 0), (1, 1, 1))),
    "videoprism_vision_model": _Input(288, 16, ((0, 0, 0), (1, 1, 1))),
}
_SUPPORTED = "X-CLIP, V-JEPA 2, VideoMAE, TimeSformer, ViViT and VideoPrism"

# These say nothing of the video network. The last two could make transformers fetch or run code.
_IGNORED_SETTINGS = {
    *("id2label", "label2id", "text_config", "text_config_dict", "transformers_version"),
    *("architectures", "dtype", "torch_dtype"),
    *("attn_implementation", "quantization_config"),
}


def describe(config: StreamConfig, key: str) -> dict[str, Any]:
    """The stream's settings that follow from its video model, or {} for other backbones.

    `key` is the stream's place in the recipe, such as "model.rgb", for messages.
    """
    name, key = config.backbone, key.removesuffix(".backbone")
    try:
        if name.startswith(TORCHVISION):
            native, architecture = _describe_torchvision(name.removeprefix(TORCHVISION))
        elif name.startswith(TRANSFORMERS) or (Path(name).expanduser() / "config.json").is_file():
            native, architecture = _describe_transformers(name.removeprefix(TRANSFORMERS))
        else:
            return {}
    except InputError as error:
        raise InputError(f"{key}.backbone={name}: {error}") from None
    settings = {"size": native.size, "length": native.length, "spread": True}
    for setting in ("size", "length"):
        chosen, own = getattr(config, setting), settings[setting]
        if native.is_fixed and setting in config.model_fields_set and chosen != own:
            raise InputError(f"{name} was made for {key}.{setting}={own}, not {chosen}.")
    mean, std = native.normalisation
    return {"architecture": architecture | {"mean": list(mean), "std": list(std)}} | {
        setting: own for setting, own in settings.items() if setting not in config.model_fields_set
    }


def network_settings(config: dict[str, Any]) -> dict[str, Any]:
    """A transformers config without its private keys, paths, labels and text tower."""
    return {
        name: network_settings(value) if isinstance(value, dict) else value
        for name, value in config.items()
        if not name.startswith("_") and name not in _IGNORED_SETTINGS
    }


def _describe_torchvision(name: str) -> tuple[_Input, dict[str, Any]]:
    if name not in _TORCHVISION_INPUTS:
        hint = did_you_mean(name, _TORCHVISION_INPUTS)
        raise InputError(f"torchvision's video models are {', '.join(_TORCHVISION_INPUTS)}{hint}")
    return _TORCHVISION_INPUTS[name], {"revision": "KINETICS400_V1"}


def _describe_transformers(name: str) -> tuple[_Input, dict[str, Any]]:
    files = ModelFiles(name)
    if not (config_file := files.first_of("config.json")):
        raise InputError("it has no config.json, so it is not a transformers model.")
    config = _read_json(config_file)
    kind = _video_model_type(config)
    if files.folder:
        version = {"digest": _weights_digest(files.folder)}
    else:  # The cache keeps a model's files in a folder named after their commit.
        files = ModelFiles(name, revision=config_file.parent.name)
        version = {"revision": config_file.parent.name}
    processor_file = files.first_of(
        "video_preprocessor_config.json", "preprocessor_config.json", "processor_config.json"
    )
    processor = _read_json(processor_file) if processor_file else {}
    default, vision = _TRANSFORMERS_INPUTS[kind], config.get("vision_config") or config
    size = vision.get("crop_size") or vision.get("image_size") or default.size
    native = default._replace(
        size=size if isinstance(size, int) else size[0],
        length=vision.get("frames_per_clip") or vision.get("num_frames") or default.length,
        normalisation=_normalisation(processor.get("video_processor", processor), kind),
    )
    return native, {"config": network_settings(config)} | version


def _video_model_type(config: dict[str, Any]) -> str:
    kind = str(config.get("model_type", ""))
    if "auto_map" in config:
        cause = "it needs code of its own, which is never run"
    elif not kind:
        cause = "its config.json names no model_type"
    elif kind not in _TRANSFORMERS_INPUTS:
        cause = f"it is a {kind} model, not a video model that can be used"
    else:
        return kind
    raise InputError(
        f"{cause}. The video models are {_SUPPORTED}; image models are named as in timm."
    )


def _normalisation(processor: dict[str, Any], kind: str) -> tuple[Any, Any]:
    """The processor's rescaling, offset and normalisation, as one mean and one deviation."""
    mean, std = _TRANSFORMERS_INPUTS[kind].normalisation
    if kind.startswith("videoprism"):  # Its processor overrides what the file says.
        return mean, std
    mean, std = processor.get("image_mean") or mean, processor.get("image_std") or std
    if not processor.get("do_normalize", True):
        mean, std = (0, 0, 0), (1, 1, 1)
    offset = processor.get("offset", kind == "vivit")  # ViViT first maps pixels to -1 ... 1.
    scale = 255 * processor.get("rescale_factor", 1 / 127.5 if kind == "vivit" else 1 / 255)
    return [(each + offset) / scale for each in mean], [each / scale for each in std]


def _weights_digest(folder: Path) -> str:
    digests = []
    for file in sorted(folder.glob("*.safetensors")) or sorted(folder.glob("pytorch_model*.bin")):
        with file.open("rb") as content:
            digests.append(hashlib.file_digest(content, "sha256").hexdigest())
    return fingerprint(digests)


def _read_json(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except (ValueError, TypeError):
        raise InputError(f"its {file.name} is not a JSON object.") from None
