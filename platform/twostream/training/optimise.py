"""What is trained, towards what, and how fast."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm


def classification_loss(
    logits: Tensor, labels: Tensor, smoothing: float = 0, class_counts: Sequence[int] = ()
) -> Tensor:
    """Cross-entropy [B]. With several heads side by side, a sample counts only for its own."""
    own = own_classes(labels, class_counts or [logits.shape[-1]])
    log_probabilities = logits.float().masked_fill(~own, -math.inf).log_softmax(-1)
    right = log_probabilities.gather(1, labels[:, None])[:, 0]
    spread = log_probabilities.masked_fill(~own, 0).sum(-1) / own.sum(-1)
    return -torch.lerp(right, spread, smoothing)


def own_classes(labels: Tensor, class_counts: Sequence[int]) -> Tensor:
    """bool [B,classes]: the classes of the head that each label belongs to."""
    head_of_class = torch.arange(len(class_counts)).repeat_interleave(torch.tensor(class_counts))
    head_of_class = head_of_class.to(labels.device, non_blocking=True)
    return head_of_class == head_of_class[labels, None]


def build_optimiser(
    network: nn.Module, kind: str, lr: float, weight_decay: float
) -> torch.optim.Optimizer:
    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    groups = [
        {"params": [p for p in trained if p.ndim > 1], "weight_decay": weight_decay},
        {"params": [p for p in trained if p.ndim <= 1], "weight_decay": 0.0},  # biases and norms
    ]
    if kind == "sgd":
        return torch.optim.SGD(groups, lr, momentum=0.9, fused=True)
    return torch.optim.AdamW(groups, lr, fused=True)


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
        group["lr"] = rate
    return rate


def freeze(towers: Sequence[nn.Module], head_only: bool, partial_bn: bool) -> list[nn.Module]:
    """Stop the gradients that are not wanted. Returns the modules to keep in evaluation mode."""
    if head_only:
        return [tower.requires_grad_(False) for tower in towers]
    if not partial_bn:
        return []
    norms = ([part for part in tower.modules() if isinstance(part, _BatchNorm)] for tower in towers)
    return [norm for of_tower in norms for norm in of_tower[1:] if _has_statistics(norm)]


def _has_statistics(norm: _BatchNorm) -> bool:
    """One that starts from scratch has none to keep, and frozen it would normalise nothing."""
    return norm.running_var is not None and bool((norm.running_var != 1).any())
