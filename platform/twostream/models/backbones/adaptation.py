"""Fitting an image network's weights to a stream's input."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn


class WeightsMismatchError(ValueError):
    """Its message continues a sentence that begins with "The weights"."""


def load_adapted(
    network: nn.Module, weights: Mapping[str, Tensor], takes_flow: bool = False
) -> None:
    """Load every tensor of the network. Tensors that it has no use for are ignored."""
    fitted = network.state_dict()
    for name, own in fitted.items():
        if name not in weights and name.endswith("num_batches_tracked"):
            continue
        if name not in weights:
            raise WeightsMismatchError(f"lack {name}, so they are another network's")
        fitted[name] = adapt(weights[name], own.shape, takes_flow)
        if fitted[name].shape != own.shape:
            raise WeightsMismatchError(
                f"have {name} of shape {list(weights[name].shape)}, "
                f"where this network needs {list(own.shape)}"
            )
    network.load_state_dict(fitted)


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
