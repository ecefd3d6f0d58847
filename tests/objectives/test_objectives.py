import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from twostream.objectives import MULTI_LABEL, SINGLE_LABEL

LOGITS = torch.tensor([[2.0, -1, 0], [200, -200, 3], [0, 0, 0]])
LABELS = torch.tensor([2, 1, 0])
ONE = torch.eye(3, dtype=bool)[LABELS]
SEVERAL = torch.tensor([[1, 0, 1], [0, 1, 0], [1, 1, 1]]).bool()


@pytest.mark.parametrize("smoothing", [0, 0.2])
def test_the_losses_and_their_gradients_are_torchs(smoothing):
    logits, soft = (
        LOGITS.clone().requires_grad_(),
        torch.where(SEVERAL, 1 - smoothing / 2, smoothing / 2),
    )
    single = F.cross_entropy(logits, LABELS, reduction="none", label_smoothing=smoothing)
    multi = F.binary_cross_entropy_with_logits(logits, soft, reduction="none").sum(1)

    for objective, targets, theirs in [(SINGLE_LABEL, ONE, single), (MULTI_LABEL, SEVERAL, multi)]:
        ours = objective.log_loss(logits, targets, smoothing)
        assert_close(ours, theirs)
        assert_close(*(torch.autograd.grad(each.sum(), logits) for each in (ours, theirs)))


@pytest.mark.parametrize("objective", [SINGLE_LABEL, MULTI_LABEL], ids=lambda each: each.name)
@pytest.mark.parametrize("weights", [(0.25, 0.75), (0, 1), (1, 3)])
def test_a_mix_is_the_weighted_mean_of_the_probabilities(objective, weights):
    sources, weights = (LOGITS, -LOGITS.flip(0)), torch.tensor(weights).float()
    activation = torch.sigmoid if objective is MULTI_LABEL else lambda each: each.softmax(-1)

    mixed = objective.mix(torch.stack(sources, dim=1), weights)

    expected = sum(w * activation(each) for w, each in zip(weights, sources, strict=True))
    assert mixed.isfinite().all()
    assert_close(objective.probabilities(mixed), expected / weights.sum())


def test_a_plugin_loss_gets_the_targets_that_torchs_losses_take():
    mean = SINGLE_LABEL.training_loss("torch.nn:CrossEntropyLoss", 0)(LOGITS, ONE)
    by_class = MULTI_LABEL.training_loss("torch:sub", 0)(LOGITS, SEVERAL)

    assert_close(mean, F.cross_entropy(LOGITS, LABELS).expand(3))
    assert by_class.tolist() == [-1, 2, -3]
