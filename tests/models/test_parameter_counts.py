"""The expected counts are sums over the papers' layer tables, at 101 classes."""

import pytest
import torch

from models.small import parameters
from twostream.models.config import ModelConfig
from twostream.models.stream import Stream
from twostream.models.two_stream import TwoStreamModel
from twostream.recipes.loading import load_recipe

CNN_M = {"rgb": {"backbone": "cnn_m"}, "flow": {"backbone": "cnn_m"}}


@pytest.fixture(scope="module")
def towers():
    streams = load_recipe("two-stream-2014").model.streams
    return {name: Stream(name, config, 101) for name, config in streams.items()}


def test_cnn_m_under_a_mean_of_scores(towers):
    assert parameters(*towers.values()) == 181_335_594
    assert towers["flow"].backbone.features(torch.zeros(1, 20, 224, 224)).shape == (1, 512, 13, 13)


@pytest.mark.parametrize(
    ("fusion", "count"),
    [
        ("map_sum", 97_236_421),
        ("map_max", 97_236_421),
        ("map_concat", 172_733_893),
        ("map_conv", 97_761_221),
        ("map_bilinear", 13_137_248 + 101 * (512**2 + 1)),  # the trunks, and the classifier
    ],
)
def test_cnn_m_fused_at_the_last_relu(towers, fusion, count):
    joint = TwoStreamModel(ModelConfig(**CNN_M, fusion=fusion), towers).joint

    assert parameters(joint) == count
    assert joint.rgb_below(torch.zeros(1, 1, 1, 3, 224, 224)).shape == (1, 512, 13, 13)


@pytest.mark.parametrize(
    ("recipe", "stream", "count"),
    [
        ("i3d", "rgb", 12_390_789),
        ("i3d", "flow", 12_368_837),
        ("c3d", "rgb", 78_409_573),
        ("slowfast", "rgb", 33_791_021),
    ],
)
def test_3d_networks(recipe, stream, count):
    with torch.device("meta"):
        network = Stream(stream, load_recipe(recipe).model.streams[stream], 101)

    assert parameters(network) == count
