"""What is trained, and how fast."""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from twostream.errors import InputError
from twostream.models.backbones.base import Backbone
from twostream.training.config import PhaseConfig


def build_optimiser(
    network: nn.Module, kind: str, lr: float, weight_decay: float, layer_decay: float = 1
) -> torch.optim.Optimizer:
    """Biases, norms and position embeddings get no weight decay."""
    backbones = [each for each in network.modules() if isinstance(each, Backbone)]
    exempt = {b.get_parameter(name) for b in backbones for name in b.no_weight_decay()}
    depths = {p: depth for b in backbones if layer_decay < 1 for p, depth in _depths(b)}
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for parameter in network.parameters():
        if parameter.requires_grad:
            decay = 0.0 if parameter.ndim <= 1 or parameter in exempt else weight_decay
            groups.setdefault((decay, layer_decay ** depths.get(parameter, 0)), []).append(
                parameter
            )
    settings = [
        {"params": parameters, "weight_decay": decay, "lr_scale": scale}
        for (decay, scale), parameters in groups.items()
    ]
    if kind == "sgd":
        return torch.optim.SGD(settings, lr, momentum=0.9, fused=True)
    return torch.optim.AdamW(settings, lr, fused=True)


def set_learning_rate(
    optimiser: torch.optim.Optimizer, peak: float, step: int, steps: int, warmup: float
) -> float:
    """A linear rise, then a cosine fall. It depends on the step alone, so there is no state."""
    rising = round(warmup * steps)
    if step < rising:
        rate = peak * (step + 1) / rising
    else:
        rate = peak * (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2
    for group in optimiser.param_groups:
        group["lr"] = rate * group["lr_scale"]
    return rate


def freeze(towers: Sequence[nn.Module], phase: PhaseConfig) -> list[nn.Module]:
    """Stop the gradients that are not wanted. Returns the modules to keep in evaluation mode."""
    if phase.layers == "head":
        return [tower.requires_grad_(False) for tower in towers]
    held: list[nn.Module] = []
    for tower in towers:
        norms = [each for each in tower.modules() if isinstance(each, _BatchNorm)]
        if phase.partial_bn:
            held += [norm for norm in norms[1:] if _has_statistics(norm)]
        if phase.layers == "all" and phase.layer_decay == 1 and not phase.gradient_checkpointing:
            continue
        if not isinstance(tower, Backbone):
            raise InputError(
                "A fusion of feature maps cuts its backbones in two, so under train.fused it "
                "takes no number of layers, layer_decay or gradient_checkpointing."
            )
        if phase.gradient_checkpointing:
            tower.use_gradient_checkpointing()
        if phase.layers != "all":
            for parameter, depth in _depths(tower):
                parameter.requires_grad_(parameter.requires_grad and depth <= phase.layers)
            held += [norm for norm in norms if norm.affine and not norm.weight.requires_grad]
    return held


def _depths(backbone: Backbone) -> Iterator[tuple[nn.Parameter, int]]:
    """Each parameter's distance from the output: 0 above the blocks, 1 in the last, and so on."""
    blocks = backbone.blocks()
    in_block = {p: depth for depth, b in enumerate(reversed(blocks), 1) for p in b.parameters()}
    remaining, depth = len(in_block), len(blocks) + 1
    for parameter in backbone.parameters():
        if parameter in in_block:
            remaining, depth = remaining - 1, in_block[parameter]
        yield parameter, depth if remaining or parameter in in_block else 0


def _has_statistics(norm: _BatchNorm) -> bool:
    """One that starts from scratch has none to keep, and frozen it would normalise nothing."""
    return norm.running_var is not None and bool((norm.running_var != 1).any())
