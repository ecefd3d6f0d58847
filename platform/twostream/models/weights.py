"""A stream's starting weights: from a hub, a file or a saved model, adapted to its input."""

import io
from collections.abc import Callable

import torch

from twostream.errors import InputError, did_you_mean
from twostream.models.backbones.adaptation import WeightsMismatchError, load_adapted
from twostream.models.backbones.base import Backbone
from twostream.models.flow_network import FlowNetwork
from twostream.models.saved import read_model_weights
from twostream.models.stream import Stream
from twostream.models.stream_config import NAMED_WEIGHTS
from twostream.models.tensor_files import Weights, read_weights
from twostream.storage import Location, locate

Find = Callable[[str], Location]


def initialise(stream: Stream, find: Find = locate) -> None:
    """Load the weights that the recipe names into everything but the classifier."""
    name = stream.name
    networks: list[tuple[Backbone | FlowNetwork, str, str, str]] = [
        (stream.backbone, stream.config.weights, f"model.{name}.weights", "backbone")
    ]
    if raft := stream.intake.flow_network:
        key = "model.flow.network.weights"
        networks.append((raft, raft.config.weights, key, "intake.flow_network"))
    for network, source, key, path in networks:
        try:
            _load(network, source, key, f"streams.{name}.{path}.", find)
        except WeightsMismatchError as error:
            raise InputError(f"The weights in {key} {error}.") from None


def _load(
    network: Backbone | FlowNetwork, source: str, key: str, saved_prefix: str, find: Find
) -> None:
    if source == "scratch":
        return
    if source in NAMED_WEIGHTS:
        _load_pretrained(network, key)
        return
    if (place := find(source)).is_folder():
        saved = read_model_weights(place)
        weights = {name.removeprefix(saved_prefix): tensor for name, tensor in saved.items()}
    else:
        weights = network.own_names(_read_file(place, key))
    load_adapted(network, weights, network.takes_flow)


def _load_pretrained(network: Backbone | FlowNetwork, key: str) -> None:
    try:
        network.load_pretrained()
    except WeightsMismatchError:
        raise
    except Exception as error:  # Each hub's client raises errors of its own.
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
    except Exception:  # torch's reader raises many kinds of error for a damaged file.
        raise refusal from None
    if not isinstance(weights, dict) or not all(map(torch.is_tensor, weights.values())):
        raise refusal
    return weights
