"""A frozen stream's classifier, fitted to its cached features."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from twostream.models.features import Features
from twostream.models.heads import LinearHead, build_head
from twostream.objectives import Loss
from twostream.sampling.batches import balancing_chances
from twostream.training.cached import CachedFeatures, descend, out_of_fold
from twostream.training.config import HeadConfig
from twostream.training.hardware import seeded
from twostream.training.task import Epoch, Task

_MOST_SAMPLES_FOR_ALL_FOLDS = 2000  # Beyond this, one fold is enough to choose a penalty.
_MOST_ITERATIONS = 100
_ROUGHLY, _FINELY = 1e-5, 1e-7  # L-BFGS stops when a sample's loss falls by less.

_Classifiers = dict[float, tuple[Tensor, Tensor]]
"""By penalty, F linear classifiers: weights [F,D,classes] and biases [F,1,classes]."""


class _Validated(NamedTuple):
    log_loss: float
    penalty: float
    scale: float  # the inverse of the temperature
    logits: Tensor  # [N,classes], held out and scaled


@dataclass(frozen=True)
class HeadFitter:
    task: Task
    features: CachedFeatures  # of the task's training samples

    def fit(self) -> LinearHead:
        return self._solve() if self._is_convex else self._descend(self.features)

    def held_out_logits(self) -> Tensor:
        """[N,classes]: each sample's, from a head that was fitted without its group."""
        if self._is_convex:
            return self._cross_validate(all_folds=True).logits
        return out_of_fold(
            lambda fit, held: self.logits(
                self._descend(self.features.only(fit)), self.features.only(held)
            ),
            self.features.folds,
        )

    def metrics(self, head: LinearHead, validation: CachedFeatures | None) -> Epoch:
        metrics, objective = {}, self.task.datasets[0].objective
        subsets = {"train/loss": self.features, "val/log_loss": validation}
        for name, features in subsets.items():
            if features:
                logits, targets = self.logits(head, features), features.own_targets
                metrics[name] = objective.log_loss(logits, targets).mean()
                metrics[f"{name.partition('/')[0]}/top1"] = objective.hits(logits, targets).mean()
        return {name: value.item() for name, value in metrics.items()}

    @property
    def _is_convex(self) -> bool:
        return self.task.phase.optimiser == "lbfgs"

    @property
    def _loss(self) -> Loss:
        phase = self.task.phase
        return self.task.datasets[0].objective.training_loss(phase.loss, phase.label_smoothing)

    @property
    def _stream(self) -> Features:
        return self.features.streams[self.task.name]

    @property
    def _pooled(self) -> Tensor:
        """[N,D], averaged over the views."""
        return self._stream.pooled[self.features.rows].mean(1)

    @property
    def _chances(self) -> Tensor | None:
        balanced = self.task.phase.balanced
        return torch.from_numpy(balancing_chances(self.task.train)).float() if balanced else None

    def _blank_head(self) -> LinearHead:
        config = self.task.model.streams[self.task.name]
        return build_head(config, self._stream.widths, self.task.datasets[0].classes)

    @torch.no_grad()
    def logits(self, head: LinearHead, features: CachedFeatures) -> Tensor:
        batches = (batch[self.task.name] for batch in features.in_order(with_tokens=True))
        return torch.cat([head(batch.pooled, batch.tokens).mean(1) for batch in batches])

    def _descend(self, features: CachedFeatures) -> LinearHead:
        task, phase = self.task, self.task.phase
        config = task.model.streams[task.name]
        schedule = HeadConfig(
            **phase.model_dump(include={"epochs", "batch_size", "lr", "weight_decay"}),
            min_steps=max(math.ceil(phase.epochs * phase.min_epoch_samples / phase.batch_size), 1),
        )

        def forward(batch: dict[str, Features]) -> Tensor:
            _, pooled, tokens = batch[task.name]
            return head(torch.dropout(pooled, config.dropout, True), tokens).mean(1)

        with seeded(task.seed):
            head, tokens = self._blank_head(), config.head == "attentive"
            descend(
                head,
                forward,
                features,
                tokens,
                self._loss,
                schedule,
                phase.optimiser,
                self._chances,
            )
        return head

    def _solve(self) -> LinearHead:
        """A standardised logistic regression, whose penalty and temperature are cross-validated."""
        _, penalty, scale, _ = self._cross_validate(
            len(self.features) <= _MOST_SAMPLES_FOR_ALL_FOLDS
        )
        everything = torch.ones(1, len(self.features), dtype=torch.bool)
        ((weight, bias),) = self._regress(everything, [penalty], _FINELY).values()
        with seeded(self.task.seed):
            head = self._blank_head()
        head.load_state_dict({"weight": scale * weight[0].T, "bias": scale * bias[0, 0]})
        return head.eval()

    def _cross_validate(self, all_folds: bool) -> _Validated:
        folds, targets = self.features.folds, self.features.own_targets
        held = folds == (folds.unique() if all_folds else folds[:1])[:, None]  # [F,N]
        objective, pooled, penalties = (
            self.task.datasets[0].objective,
            self._pooled,
            self.task.phase.l2,
        )
        # A sample says nothing if its fold holds all that there is of its class.
        is_learned = (~held).float() @ targets.float() > 0  # [F,classes]
        rows = (held & (is_learned.float() @ targets.float().T > 0)).any(0)
        if not rows.any():
            return _Validated(math.inf, statistics.median_low(penalties), 1, targets * 0.0)
        fits = []
        for penalty, (weight, bias) in self._regress(~held, penalties, _ROUGHLY).items():
            logits = ((pooled @ weight + bias) * held[..., None]).sum(0)
            scale = objective.fit_scale(logits[rows], targets[rows])
            loss = objective.log_loss(scale * logits[rows], targets[rows]).mean().item()
            fits.append(_Validated(loss, penalty, scale, scale * logits))
        return min(fits, key=lambda fit: fit.log_loss)

    def _regress(self, used: Tensor, penalties: Sequence[float], tolerance: float) -> _Classifiers:
        """One classifier for each of F choices of samples [F,N], with standardisation folded in."""
        pooled, weights = self._pooled, used.float()
        mean, deviation = pooled.mean(0), pooled.std(0, correction=0)
        deviation[deviation <= 1e-6 * (1 + mean.abs())] = 1  # Its only spread is rounding.
        if (chances := self._chances) is not None:
            weights *= chances * len(chances)
        standardised, targets = (pooled - mean) / deviation, self.features.own_targets
        found = _regressions(standardised, targets, weights, penalties, self._loss, tolerance)
        return {
            penalty: (weight / deviation[:, None], bias - (mean / deviation)[None] @ weight)
            for penalty, (weight, bias) in found.items()
        }


def _regressions(
    features: Tensor,
    targets: Tensor,
    weights: Tensor,
    penalties: Sequence[float],
    loss: Loss,
    tolerance: float,
) -> _Classifiers:
    """Penalised linear classifiers, all fitted at once.

    Classifier f minimises the loss of features [N,D] summed under `weights[f]`, plus half the
    penalty times its squared weights. Along the features' principal axes, each scaled by about its
    curvature, L-BFGS needs few iterations.
    """
    count, classes = targets.shape
    # [D,R]. With more samples than features, their covariance gives the axes sooner.
    compact = features.T @ features if count > features.shape[1] else features
    axes = torch.linalg.svd(compact, full_matrices=False).Vh.T
    # The loss is shown no held-out row, since a user's may average over all that it is given.
    used = weights > 0
    used_targets, used_weights = targets[used.nonzero()[:, 1]], weights[used]
    inputs = torch.cat([features @ axes, torch.ones(count, 1)], dim=1)  # [N,R+1], with the bias
    curvature = inputs.square().sum(0)[:, None] / (4 * classes)
    solution, found = torch.zeros(len(weights), inputs.shape[1], classes), {}
    for penalty in sorted(penalties, reverse=True):  # Each starts from the one before.
        # The bias's slight penalty keeps it finite for a class that a fold lacks.
        costs = torch.tensor([penalty] * axes.shape[1] + [1e-4])[:, None]
        scale = (curvature + costs).rsqrt()
        scaled = (solution / scale).requires_grad_()
        optimiser = torch.optim.LBFGS(
            [scaled],
            max_iter=_MOST_ITERATIONS,
            tolerance_change=tolerance * count,
            history_size=10,
            line_search_fn="strong_wolfe",
        )

        def objective(
            scaled: Tensor = scaled, scale: Tensor = scale, costs: Tensor = costs
        ) -> Tensor:
            scaled.grad, trial = None, scaled * scale
            total = (loss((inputs @ trial)[used], used_targets) * used_weights).sum()
            total = total + (costs * trial.square()).sum() / 2
            total.backward()
            return total.detach()

        optimiser.step(objective)
        solution = scaled.detach() * scale
        found[penalty] = axes @ solution[:, :-1], solution[:, -1:]
    return found
