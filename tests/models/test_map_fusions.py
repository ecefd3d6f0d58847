import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from models.small import random_inputs, small_model
from twostream.models.fusions.towers import cut
from twostream.models.stream import Stream
from twostream.models.stream_config import StreamConfig

# Two channels at two positions, as [N,D,depth,h,w].
RGB = torch.tensor([[1.0, 2], [0, 3]]).view(1, 2, 1, 1, 2)
FLOW = torch.tensor([[4.0, 0], [1, -5]]).view(1, 2, 1, 1, 2)


@pytest.fixture(autouse=True)
def _without_gradients():
    with torch.no_grad():
        yield


def last_maps(model):
    """The inputs, and each stream's map [B,K,D,h,w] by way of timm's own forward pass."""
    inputs = random_inputs(model.config)
    maps = [
        stream.backbone.net.forward_features(stream.intake(inputs[name])).unflatten(0, (2, -1))
        for name, stream in model.streams.items()
    ]
    return inputs, *maps


def classify(stream, maps):
    """Log probabilities from maps [B,D,h,w]."""
    return stream.head(maps.mean((2, 3))).log_softmax(-1)


def assert_same(actual, expected):
    """Untrained networks are nearly undecided, so the comparison has to be a fine one."""
    assert_close(actual, expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("fusion", "expected"),
    [
        ("map_sum", [[5, 2], [1, -2]]),
        ("map_max", [[4, 2], [1, 3]]),
        ("map_concat", [[1, 2], [0, 3], [4, 0], [1, -5]]),
    ],
)
def test_fusions_without_weights(fusion, expected):
    assert small_model(fusion=fusion).joint.join(RGB, FLOW).view(-1, 2).tolist() == expected


def test_bilinear_is_the_normalised_signed_root_of_the_summed_outer_products():
    joined = small_model(fusion="map_bilinear").joint.join(RGB, FLOW)

    # The outer products sum to [[4, -9], [0, -15]].
    assert_close(joined.flatten(), torch.tensor([2, -3, 0, -(15**0.5)]) / 28**0.5)


@pytest.mark.parametrize("fusion", ["map_conv", "map_concat"])
def test_the_starting_point_is_a_quarter_rgb_and_three_quarters_flow(fusion):
    model = small_model(fusion=fusion)
    inputs, rgb, flow = last_maps(model)

    expected = classify(model.stream("rgb"), 0.25 * rgb[:, 0] + 0.75 * flow[:, 0])

    assert_same(model(inputs)["fused"], expected)


def test_a_second_tower_is_averaged_in_by_its_probabilities():
    model = small_model(fusion="map_sum", towers=2)
    inputs, rgb, flow = last_maps(model)

    first = classify(model.stream("rgb"), (rgb + flow)[:, 0])
    second = classify(model.stream("flow"), flow[:, 0])

    assert_same(model(inputs)["fused"].exp(), (first.exp() + second.exp()) / 2)


def test_fusing_at_an_earlier_layer_goes_on_up_the_rgb_tower():
    model = small_model(fusion="map_sum", layer="layer2.0")
    inputs = random_inputs(model.config)
    maps = [
        stream.backbone.net.forward_intermediates(stream.intake(inputs[name]), indices=[2])[1][0]
        for name, stream in model.streams.items()
    ]

    tower = model.stream("rgb").backbone.net
    expected = classify(model.stream("rgb"), tower.layer4(tower.layer3(sum(maps))))

    assert_same(model(inputs)["fused"], expected)


def test_3d_pooling_takes_the_maximum_over_the_snippets():
    model = small_model(fusion="map_sum", segments=3, temporal="pool3d")
    inputs, rgb, flow = last_maps(model)

    pooled = F.max_pool3d((rgb + flow).transpose(1, 2), (3, 1, 1))[:, :, 0]

    assert_same(model(inputs)["fused"], classify(model.stream("rgb"), pooled))


def test_the_3d_filter_starts_as_the_2d_one_and_reaches_the_next_snippet():
    model = small_model(fusion="map_conv", segments=3, temporal="conv3d")
    inputs, rgb, flow = last_maps(model)
    fused = 0.25 * rgb + 0.75 * flow
    assert_same(model(inputs)["fused"], classify(model.stream("rgb"), fused.amax(1)))

    channels = rgb.shape[2]
    model.joint.filter.weight[:, :channels, 2, 1, 1] = torch.eye(channels)
    fused[:, :-1] += rgb[:, 1:]

    assert_same(model(inputs)["fused"], classify(model.stream("rgb"), fused.amax(1)))


def test_several_volumes_of_one_video_are_averaged():
    model = small_model(fusion="map_conv", segments=3, temporal="conv3d")
    inputs = random_inputs(model.config)

    as_one_video = {name: each.flatten(0, 1)[None] for name, each in inputs.items()}

    assert_same(model.joint(as_one_video)[0], model.joint(inputs).mean(0).log_softmax(-1))


def test_a_flow_map_of_another_size_is_resized_to_rgbs():
    model = small_model(fusion="map_sum", flow={"size": 32})
    inputs, rgb, flow = last_maps(model)

    assert (rgb.shape[-1], flow.shape[-1]) == (2, 1)
    assert_same(model(inputs)["fused"], classify(model.stream("rgb"), (rgb + flow)[:, 0]))


def test_training_a_fusion_leaves_the_streams_as_they_were_alone():
    model = small_model(fusion="map_sum")
    inputs = random_inputs(model.config)
    before = model(inputs)

    for parameter in model.joint.parameters():
        parameter.add_(0.1)

    after = model(inputs)
    assert [name for name in after if not after[name].equal(before[name])] == ["fused"]


@pytest.mark.parametrize(
    ("backbone", "shape"),
    [("mobilenetv2_050", (1280, 2, 2)), ("mobilenetv3_small_050", (288, 2, 2))],
)
def test_the_default_layer_is_the_last_before_the_map_is_pooled(backbone, shape):
    stream = Stream("rgb", StreamConfig(backbone=backbone, size=64), 2)

    assert cut(stream, None).map_shape == shape
