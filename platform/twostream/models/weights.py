"""A stream's starting weights: from a hub, a file or a saved model, adapted to its input."""

import io
import pickle
from collections.abc import Callable

import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from twostream.errors import InputError
from twostream.models.card import WEIGHTS_FILE, read_card
from twostream.models.stream import Stream
from twostream.models.tensor_files import Weights, read_weights
from twostream.storage import Location, locate


def initialise(stream: Stream) -> None:
    """Load what the recipe names into everything but the classifier."""
    key, source, backbone = f"model.{stream.name}.weights", stream.config.weights, stream.backbone
    if source == "imagenet":
        _load(backbone, _download(backbone.imagenet_weights, stream.config.backbone, key), key)
    elif source != "scratch" and locate(source).is_folder():
        read_card(locate(source))
        prefix = f"streams.{stream.name}.backbone."
        saved = read_weights(locate(source) / WEIGHTS_FILE)
        _load(backbone, {name.removeprefix(prefix): saved[name] for name in saved}, key)
    elif source != "scratch":
        _load(backbone, backbone.own_names(_read_file(locate(source), key)), key)

    if network := stream.intake.flow_network:
        key, source = "model.flow.network.weights", network.config.weights
        if source == "pretrained":
            _load(network.raft, _download(network.pretrained_weights, "RAFT", key), key)
        elif source != "scratch":
            _load(network.raft, _read_file(locate(source), key), key)


def adapt(weight: Tensor, shape: torch.Size) -> Tensor:
    """Fit an image network's filter [out,in,h,w] to other input channels, and to a time axis."""
    if weight.ndim < 4 or len(shape) < 4:
        return weight
    if weight.shape[1] == 3 and shape[1] != 3:  # TSN: the mean over RGB, for every channel
        weight = weight.mean(1, keepdim=True).repeat_interleave(shape[1], dim=1)
    if weight.ndim < len(shape):  # I3D: a frozen video then gives the image's response
        weight = weight.unsqueeze(2).repeat_interleave(shape[2], dim=2) / shape[2]
    return weight


def _load(network: nn.Module, weights: Weights, key: str) -> None:
    fitted = network.state_dict()
    for name, own in fitted.items():
        if name not in weights and name.endswith("num_batches_tracked"):
            continue
        if name not in weights:
            raise InputError(f"The weights in {key} lack {name}, so they are another network's.")
        fitted[name] = adapt(weights[name], own.shape)
        if fitted[name].shape != own.shape:
            raise InputError(
                f"The weights in {key} have {name} of shape {list(weights[name].shape)}, "
                f"where this network needs {list(own.shape)}."
            )
    network.load_state_dict(fitted)


def _download(fetch: Callable[[], Weights], what: str, key: str) -> Weights:
    try:
        return fetch()
    except Exception as error:  # each hub's client raises kinds of its own
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(
            f"Could not get pretrained weights for {what} ({cause}); "
            f"set {key} to a local weights file, or to scratch."
        ) from None


def _read_file(file: Location, key: str) -> Weights:
    if not file.is_file():
        raise InputError(f"{key} names {file}, which does not exist.")
    try:
        if file.name.endswith(".safetensors"):
            return read_weights(file)
        return torch.load(io.BytesIO(file.read_bytes()), map_location="cpu", weights_only=True)
    except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError):
        raise InputError(f"{key} names {file}, which is not a file of plain tensors.") from None
