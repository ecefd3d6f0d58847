import pytest
import timm
import torch
from torch import nn
from torch.testing import assert_close
from torchvision.models import GoogLeNet

from models.small import as_if_trained, random_inputs, small_config, small_model
from twostream.errors import InputError
from twostream.models.backbones.build import build_backbone
from twostream.models.convolution import Conv3d, DenseConv2d
from twostream.models.stream import Stream
from twostream.models.stream_config import FlowStreamConfig, StreamConfig
from twostream.models.weights import initialise
from twostream.training.networks import starting_stream


def started(config):
    stream = Stream("rgb", config, 2).eval()
    initialise(stream)
    return stream


@pytest.mark.parametrize("stream", ["rgb", "flow"])
@pytest.mark.parametrize(
    ("backbone", "size", "side", "tokens"),
    [
        ("mobilenetv2_100.ra_in1k", 64, 2, 4),
        ("test_vit", 48, 3, 1 + 9),  # made for 160 pixels, in patches of 16
        ("swin_tiny_patch4_window7_224", 64, 2, 4),
    ],
)
def test_a_timm_model_serves_either_stream(stream, backbone, size, side, tokens):
    config = small_config(**{stream: {"backbone": backbone, "size": size}}, segments=3)
    network, inputs = Stream(stream, config.streams[stream], 5).eval(), random_inputs(config)

    features = network.encode(inputs, with_tokens=True)
    features.logits.square().sum().backward()

    width = network.backbone.token_width
    assert features.logits.shape == (2, 3, 5)
    assert features.pooled.shape == (2, 3, network.backbone.width)
    assert features.tokens.shape == (2, 3, tokens, width)
    assert all(each.grad is not None for each in network.parameters())
    grid = network.backbone.grid(network.backbone.features(network.intake(inputs[stream])))
    assert grid.shape == (6, width, side, side)
    assert_close(grid[:, :, -1, -2], features.tokens.flatten(0, 1)[:, -2])


def test_an_rgb_stream_is_timms_own_network_on_normalised_pixels(tmp_path):
    reference = as_if_trained(timm.create_model("test_resnet", num_classes=0)).eval()
    torch.save(reference.state_dict(), tmp_path / "weights.pth")
    config = small_config(rgb={"weights": str(tmp_path / "weights.pth")})
    inputs = random_inputs(config)

    pooled = started(config.rgb).encode(inputs).pooled

    # test_resnet's weights expect a mean and a deviation of 0.5.
    assert_close(pooled[:, 0], reference(inputs["rgb"][:, 0, 0] * 2 - 1))


def test_flow_is_clipped_scaled_and_interleaved():
    intake = small_model(flow={"bound": 20, "unit": 20}).stream("flow").intake
    fields = torch.tensor([[10.0, -5], [30, -70]]).view(1, 1, 2, 2, 1, 1)  # [B,K,T,xy,S,S]

    assert intake(fields).flatten().tolist() == [0.5, -0.25, 1, -1]


def test_segment_consensus_is_the_mean_of_the_snippets_logits():
    model = small_model(segments=3)
    stream, snippets = model.stream("rgb"), random_inputs(model.config)["rgb"]

    one_by_one = [stream({"rgb": snippet}) for snippet in snippets.split(1, dim=1)]

    assert_close(stream({"rgb": snippets}), sum(one_by_one) / 3)


@torch.no_grad()
def test_an_inflated_network_sees_a_frozen_video_as_the_image_network_sees_its_frame(tmp_path):
    torch.manual_seed(0)
    image_network = GoogLeNet(aux_logits=False, init_weights=False, transform_input=False)
    for layer in image_network.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight)
    torch.save(as_if_trained(image_network).state_dict(), tmp_path / "googlenet.pth")
    config = StreamConfig(
        backbone="i3d", weights=str(tmp_path / "googlenet.pth"), size=32, length=4
    )
    inflated = started(config).backbone
    image, image_network.fc = torch.randn(1, 3, 32, 32), nn.Identity()

    features = inflated.features(image[:, :, None].expand(-1, -1, 128, -1, -1))

    assert features.shape == (1, 1024, 16, 1, 1)  # only the stem and the last two pools halve time
    expected = image_network.eval()(image)
    assert_close(features[:, :, 8].flatten(1), expected, rtol=1e-3, atol=1e-3 * expected.std())
    assert not features[:, :, 0].flatten(1).allclose(expected, rtol=0.01)  # padding, at the ends


@pytest.mark.parametrize(
    ("backbone", "clip", "expected"),
    [
        ("c3d", (16, 112, 112), (512, 2, 7, 7)),
        ("slowfast", (32, 224, 224), (2048 + 256, 4, 7, 7)),
        ("i3d", (64, 224, 224), (1024, 8, 7, 7)),
    ],
)
def test_the_last_map_of_a_3d_network_has_its_papers_shape(backbone, clip, expected):
    with torch.device("meta"):
        network = build_backbone(StreamConfig(backbone=backbone)).eval()

        assert network.features(torch.empty(1, 3, *clip)).shape[1:] == expected


@pytest.mark.parametrize(("config", "norms"), [(StreamConfig, 2), (FlowStreamConfig, 1)])
def test_only_cnn_ms_rgb_tower_has_a_second_norm(config, norms):
    with torch.device("meta"):
        tower = build_backbone(config(backbone="cnn_m"))

    assert sum(isinstance(layer, nn.LocalResponseNorm) for layer in tower.modules()) == norms


def test_vgg_has_one_dropout_after_each_dense_layer():
    with torch.device("meta"):
        stream = Stream("rgb", StreamConfig(backbone="vgg11", dropout=0.85), 2)

    rates = [layer.p for layer in stream.modules() if isinstance(layer, nn.Dropout) and layer.p]
    assert rates == [0.85, 0.85]


@pytest.mark.parametrize("side", [7, 8])
def test_vggs_dense_layer_is_the_convolution_that_it_replaces(side):
    plain, maps = nn.Conv2d(5, 4, 7), torch.randn(2, 5, side, side)

    assert_close(DenseConv2d.in_place_of(plain)(maps), plain(maps))


def test_grid_averages_positive_and_negative_parts_by_quarter():
    grid = build_backbone(FlowStreamConfig(backbone="grid", length=1))
    field = torch.zeros(1, 2, 4, 4)
    field[0, 0, 0, 0], field[0, 0, 0, 1], field[0, 1, 3, 3] = 8, -4, -12

    expected = torch.zeros(1, 4, 2, 2)  # +x, +y, -x, -y
    expected[0, 0, 0, 0], expected[0, 2, 0, 0], expected[0, 3, 1, 1] = 2, 1, 3
    assert_close(grid.features(field), expected)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"backbone": "resnet_18"}, "no backbone 'resnet_18'; did you mean 'resnet18'"),
        ({"backbone": "resnet18.a1_in2k"}, "did you mean 'resnet18.a1_in1k'"),
        ({"backbone": "slow_fast"}, "did you mean 'slowfast'"),
        ({"backbone": "microsoft/xclip-base-patch32"}, "did you mean 'transformers:microsoft/"),
        ({"backbone": "test_vit", "size": 8}, "test_vit cannot take model.rgb.size=8"),
        ({"backbone": "crossvit_tiny_240", "size": 240}, "ends in several feature maps"),
    ],
)
def test_a_wrong_backbone_or_size_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        starting_stream("rgb", StreamConfig(weights="scratch", **settings), seed=0)


@pytest.mark.parametrize(("depth", "kernel"), [(2, 3), (4, 7)])
def test_a_clip_shorter_than_a_filter_has_the_right_gradient_under_autocast(depth, kernel):
    torch.manual_seed(0)
    layer = Conv3d(32, 48, kernel, padding=kernel // 2).to(memory_format=torch.channels_last_3d)
    clips = torch.randn(6, 32, depth, 7, 7)

    def gradient(mixed):
        with torch.autocast("cpu", torch.bfloat16, enabled=mixed):
            return torch.autograd.grad(layer(clips).float().square().sum(), layer.weight)[0]

    assert (gradient(True) - gradient(False)).norm() < 0.02 * gradient(False).norm()
