"""A stream's starting weights: from a hub, a file or a saved model, adapted to its input."""

import io
from collections.abc import Callable

import torch
from torch import Tensor, nn

from twostream.errors import InputError, did_you_mean
from twostream.models.backbones.base import Backbone
from twostream.models.card import WEIGHTS_FILE, read_card
from twostream.models.config import NAMED_WEIGHTS, FlowStreamConfig
from twostream.models.flow_network import FlowNetwork
from twostream.models.stream import Stream
from twostream.models.tensor_files import Weights, read_weights
from twostream.storage import Location, locate

Find = Callable[[str], Location]


def initialise(stream: Stream, find: Find = locate) -> None:
    """Load what the recipe names into everything but the classifier."""
    parts: list[tuple[Backbone | FlowNetwork, str, str]] = [
        (stream.backbone, stream.config.weights, f"model.{stream.name}.weights")
    ]
    if network := stream.intake.flow_network:
        parts.append((network, network.config.weights, "model.flow.network.weights"))
    saved_as = {part: f"streams.{stream.name}.{path}." for path, part in stream.named_modules()}
    for part, source, key in parts:
        if source == "scratch":
            continue
        if source in NAMED_WEIGHTS:
            weights = _download(part, key)
        elif (place := find(source)).is_folder():
            read_card(place)
            saved = _read_file(place / WEIGHTS_FILE, key)
            weights = {name.removeprefix(saved_as[part]): saved[name] for name in saved}
        else:
            weights = part.own_names(_read_file(place, key))
        _load(part, weights, key, takes_flow=isinstance(stream.config, FlowStreamConfig))


def adapt(weight: Tensor, shape: torch.Size, takes_flow: bool) -> Tensor:
    """Fit an image network's filter [out,in,h,w] to other input channels, and to a time axis."""
    if weight.ndim < 4 or len(shape) < 4:
        return weight
    if weight.shape[1] == 3 and shape[1] != 3:
        if takes_flow:  # TSN: the mean over RGB, for every channel
            weight = weight.mean(1, keepdim=True).repeat_interleave(shape[1], dim=1)
        elif frames := shape[1] // 3:  # stacked RGB: inflated, with time among the channels
            weight = torch.cat([weight / frames] * frames, dim=1)
    if weight.ndim < len(shape):  # I3D: a frozen video then gives the image's response
        weight = weight.unsqueeze(2).repeat_interleave(shape[2], dim=2) / shape[2]
    return weight


def _load(network: nn.Module, weights: Weights, key: str, takes_flow: bool) -> None:
    fitted = network.state_dict()
    for name, own in fitted.items():
        if name not in weights and name.endswith("num_batches_tracked"):
            continue
        if name not in weights:
            raise InputError(f"The weights in {key} lack {name}, so they are another network's.")
        fitted[name] = adapt(weights[name], own.shape, takes_flow)
        if fitted[name].shape != own.shape:
            raise InputError(
                f"The weights in {key} have {name} of shape {list(weights[name].shape)}, "
                f"where this network needs {list(own.shape)}."
            )
    network.load_state_dict(fitted)


def _download(part: Backbone | FlowNetwork, key: str) -> Weights:
    try:
        return part.own_names(part.pretrained_weights())
    except Exception as error:  # each hub's client raises kinds of its own
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(
            f"Could not get pretrained weights ({cause}); "
            f"set {key} to a local weights file, or to scratch."
        ) from None


def _read_file(file: Location, key: str) -> Weights:
    if not file.is_file():
        hint = did_you_mean(file.name, NAMED_WEIGHTS)
        raise InputError(f"{key} names {file}, which does not exist{hint}")
    refusal = InputError(f"{key} names {file}, which is not a file of plain, named tensors.")
    try:
        if file.name.endswith(".safetensors"):
            return read_weights(file)
        weights = torch.load(io.BytesIO(file.read_bytes()), map_location="cpu", weights_only=True)
    except OSError:
        raise
    except Exception:  # torch's reader raises whatever the first odd byte leads to
        raise refusal from None
    if not isinstance(weights, dict) or not all(map(torch.is_tensor, weights.values())):
        raise refusal
    return weights
