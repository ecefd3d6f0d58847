"""One fusion, fitted to the cached features of finished streams."""

from dataclasses import dataclass

import torch
from torch import Tensor

from twostream.models.config import ModelConfig
from twostream.models.fusions.base import Fusion, build_fusion
from twostream.training.cached import CachedFeatures, descend, out_of_fold
from twostream.training.config import HeadConfig
from twostream.training.hardware import seeded


@dataclass(frozen=True)
class FusionFitter:
    """With no `train` features, the fusion is cross-validated on the `held_out` ones."""

    model: ModelConfig
    head: HeadConfig
    loss: str | None
    seed: int
    train: CachedFeatures | None
    held_out: CachedFeatures  # Their logits come from streams that did not train on them.

    def validate(self) -> tuple[Fusion, Tensor]:
        """The fusion, and scores [N,classes] to which no sample's own group contributed."""
        fusion, summary = self._summarise_held_out()
        targets = self.held_out.own_targets

        @torch.no_grad()
        def predict(fit: Tensor, held: Tensor) -> Tensor:
            fusion.calibrate(summary[fit], targets[fit])
            return fusion.decide(summary[held])

        return fusion, fusion.objective.normalise(out_of_fold(predict, self.held_out.folds))

    def finish(self, refit_on: CachedFeatures | None) -> Fusion:
        """The fusion to save. Streams that were trained again give new features to learn from."""
        fusion, summary = self._summarise_held_out()
        if refit_on:
            fusion = self._trained(refit_on)
        with torch.no_grad():
            fusion.calibrate(summary, self.held_out.own_targets)
        return fusion

    def _summarise_held_out(self) -> tuple[Fusion, Tensor]:
        held_out = self.held_out
        if self.train or self.model.fusion_spec.learns_on != "train":
            fusion = self._trained(self.train or held_out)
            return fusion, _summarise(fusion, held_out)
        fusions = []

        def predict(fit: Tensor, held: Tensor) -> Tensor:
            fusions.append(self._trained(held_out.only(fit)))
            return _summarise(fusions[-1], held_out.only(held))

        summary = out_of_fold(predict, held_out.folds)
        return fusions[0], summary

    def _trained(self, features: CachedFeatures) -> Fusion:
        rgb, flow = features.streams["rgb"], features.streams["flow"]
        with seeded(self.seed):
            fusion = build_fusion(self.model, rgb.widths, flow.widths, features.targets.shape[1])
            if any(parameter.requires_grad for parameter in fusion.parameters()):
                loss = fusion.objective.training_loss(self.loss, self.head.label_smoothing)
                descend(
                    fusion,
                    lambda batch: fusion(batch["rgb"], batch["flow"]),
                    features,
                    fusion.needs_tokens,
                    loss,
                    self.head,
                )
        return fusion.eval()


@torch.no_grad()
def _summarise(fusion: Fusion, features: CachedFeatures) -> Tensor:
    batches = features.in_order(fusion.needs_tokens)
    return torch.cat([fusion.summarise(batch["rgb"], batch["flow"]) for batch in batches])
