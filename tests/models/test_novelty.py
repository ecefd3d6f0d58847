import math

import pytest
import torch

from twostream.models.features import Features
from twostream.models.novelty import Familiar, embeddings, fit_threshold


def encoded(**pooled):
    return {name: Features(each[..., :0], each, each[..., :0]) for name, each in pooled.items()}


def test_novelty_is_the_mean_distance_to_three_neighbours_over_the_threshold():
    references = torch.tensor([[1.0, 0], [0, 1], [0, -1], [-1, 0]])
    views = torch.tensor([[[3.0, 1], [7, -1]]])  # Their mean points along the first reference.
    novelty = Familiar(references, 0.5).novelty(encoded(rgb=views))
    assert novelty.item() == pytest.approx((0 + 2 * math.sqrt(2)) / 3 / 0.5)


def test_the_size_of_a_streams_features_gives_it_no_more_weight():
    rgb, flow = torch.randn(2, 5, 1, 8, generator=torch.Generator().manual_seed(0))
    same = embeddings(encoded(rgb=rgb, flow=1000 * flow)), embeddings(encoded(rgb=rgb, flow=flow))
    torch.testing.assert_close(*same)


@pytest.mark.parametrize("seed", range(3))
def test_a_twentieth_of_new_groups_is_unknown_however_alike_a_groups_clips_are(seed):
    generator = torch.Generator().manual_seed(seed)
    centres, new = torch.randn(2, 600, 1, 16, generator=generator)
    groups = torch.arange(600).repeat(4)
    clips = centres[groups] + 0.01 * torch.randn(2400, 1, 16, generator=generator)
    references = embeddings(encoded(rgb=clips))

    threshold = fit_threshold(references, references, groups[:, None] == groups)

    unknown = Familiar(references, threshold).novelty(encoded(rgb=new)) > 1
    assert 0.02 < unknown.float().mean() < 0.09


def test_there_is_no_threshold_without_a_fair_neighbour():
    assert fit_threshold(torch.eye(2), torch.eye(2), torch.ones(2, 2, dtype=torch.bool)) is None
