"""One fusion, fitted to cached features."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from twostream.models.config import ModelConfig
from twostream.models.fusions.base import Fusion
from twostream.models.fusions.build import build_fusion
from twostream.models.fusions.features import FeatureFusion
from twostream.models.fusions.scores import SvmScores, WeightedScores
from twostream.training import calibrate, optimise
from twostream.training.config import HeadConfig
from twostream.training.feature_cache import FeatureCache

_WARMUP = 0.1


def blank_fusion(config: ModelConfig, cache: FeatureCache, seed: int) -> Fusion:
    torch.manual_seed(seed)
    return build_fusion(config, cache.widths("rgb"), cache.widths("flow"), cache.classes)


def train_head(fusion: Fusion, cache: FeatureCache, config: HeadConfig, seed: int) -> None:
    """Train a fusion of features on the training videos, one random view of each at a time."""
    rng = np.random.default_rng(seed)
    size = min(config.batch_size, len(cache))
    steps = max(config.min_steps, math.ceil(config.epochs * len(cache) / size))
    optimiser = optimise.build_optimiser(fusion.train(), "adamw", config.lr, config.weight_decay)
    for step in range(steps):
        videos = rng.choice(len(cache), size, replace=False).tolist()
        views = rng.integers(cache.views, size=size).tolist()
        logits = fusion(*cache.pick(videos, views, fusion.needs_tokens))
        loss = optimise.classification_loss(logits, cache.labels[videos], config.label_smoothing)
        optimise.set_learning_rate(optimiser, config.lr, step, steps, _WARMUP)
        optimiser.zero_grad()
        loss.mean().backward()
        optimiser.step()
    fusion.eval()


@torch.no_grad()
def fit_on_validation(
    fusion: Fusion, name: str | None, cache: FeatureCache, groups: Sequence[str]
) -> Tensor:
    """Fit what needs unseen videos. Returns held-out log probabilities [N,classes]."""
    labels = cache.labels
    if isinstance(fusion, FeatureFusion):
        logits = torch.cat([fusion(*part) for part in cache.in_order(fusion.needs_tokens)])
        fit = calibrate.fitter_for_temperature(fusion, logits, labels)
        return calibrate.cross_fit(fit, lambda rows: logits[rows] * fusion.scale, groups)

    rgb, flow = cache.logits("rgb"), cache.logits("flow")

    def predict(rows: Tensor | slice) -> Tensor:
        return fusion(calibrate.scores_of(rgb[rows]), calibrate.scores_of(flow[rows]))

    if isinstance(fusion, SvmScores):
        fit = calibrate.fitter_for_svm(fusion, rgb, flow, labels)
    elif isinstance(fusion, WeightedScores) and name == "late":
        fit = calibrate.fitter_for_late(fusion, rgb, flow, labels)
    else:
        return predict(slice(None)).log_softmax(-1)
    return calibrate.cross_fit(fit, predict, groups)
