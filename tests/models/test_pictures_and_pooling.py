import colorsys
import math

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from models.video_models import LENGTH, SIZE, described, pretrained, save_video_model
from twostream.errors import InputError
from twostream.models.backbones.build import build_backbone
from twostream.models.backbones.video import changing_patches, start_and_end
from twostream.models.intake import Intake, picture_flow
from twostream.models.stream_config import FlowStreamConfig, StreamConfig

PICTURED = {"picture": True, "spread": True, "pooling": "change", "size": SIZE, "length": LENGTH}


def colour(x, y, bound=8):
    field = torch.tensor([x, y], dtype=torch.float32).view(1, 1, 2, 1, 1)
    return picture_flow(field, bound).flatten().tolist()


@pytest.mark.parametrize("degrees", range(0, 360, 30))
def test_hue_is_direction_and_saturation_is_speed(degrees):
    x, y = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))

    for speed, saturation in [(0, 0), (2, 0.25), (8, 1), (50, 1)]:
        expected = colorsys.hsv_to_rgb(degrees / 360, saturation, 1)
        assert colour(speed * x, speed * y) == pytest.approx(expected, abs=1e-3)


def test_a_picture_is_normalised_as_the_backbones_images_are():
    config = FlowStreamConfig(backbone="test_resnet", picture=True, bound=4, length=1)
    rightwards = torch.tensor([4.0, 0]).view(1, 1, 1, 2, 1, 1)

    image = Intake(config, build_backbone(config))(rightwards)

    # Red, under test_resnet's mean and deviation of 0.5.
    assert image.flatten().tolist() == pytest.approx([1, -1, -1], abs=1e-3)


def test_pictured_flow_takes_an_rgb_models_weights_unchanged(tmp_path):
    save_video_model("xclip", tmp_path)

    flow = pretrained(described(tmp_path, FlowStreamConfig, picture=True))

    assert_close(flow.state_dict(), pretrained(described(tmp_path)).state_dict())


def test_a_still_field_has_a_finite_gradient():
    fields = torch.zeros(1, 1, 2, 2, 2, requires_grad=True)

    picture_flow(fields, 8).sum().backward()

    assert fields.grad.isfinite().all()


@pytest.mark.parametrize("count", [2, 3, 8])
def test_start_and_end_lie_on_the_least_squares_line(count):
    steps = np.random.default_rng(count).normal(size=(count, 5))
    slope, start = np.polyfit(np.arange(count) + 0.5, steps, 1)

    pooled = start_and_end(torch.tensor(steps, dtype=torch.float32)[None])

    assert pooled[0].numpy() == pytest.approx(np.r_[start, start + count * slope], abs=1e-5)


def test_one_step_is_both_the_start_and_the_end():
    assert start_and_end(torch.tensor([[[2.0, 3]]])).tolist() == [[2, 3, 2, 3]]


def test_only_places_that_change_count_unless_none_does():
    volume = torch.tensor([[1.0, 2], [3, 6]]).expand(1, 1, 2, 2, 2).clone()  # [N,D,t,h,w]
    assert changing_patches(volume).flatten().tolist() == pytest.approx([3, 3])

    volume[0, 0, 1, 0, 1] = 10
    assert changing_patches(volume).flatten().tolist() == pytest.approx([2, 10])


@torch.no_grad()
def test_a_clip_played_backwards_swaps_its_start_and_end():
    backbone = build_backbone(FlowStreamConfig(backbone="test_vit", **PICTURED)).eval()
    clips = torch.randn(2, 3, LENGTH, SIZE, SIZE, generator=torch.Generator().manual_seed(0))

    forwards, backwards = (backbone.pool(backbone.features(c)) for c in (clips, clips.flip(2)))

    start, end = forwards.chunk(2, dim=1)
    assert_close(backwards, torch.cat([end, start], dim=1), rtol=1e-3, atol=1e-4)
    assert not start.allclose(end, atol=1e-2)


def test_change_pooling_is_refused_where_time_is_in_the_channels():
    with pytest.raises(InputError, match="pooling=change needs a video model"):
        build_backbone(StreamConfig(backbone="test_resnet", pooling="change"))


class Pooled(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.backbone = build_backbone(config)
        self.intake = Intake(config, self.backbone)

    def forward(self, snippets):
        return self.backbone.pool(self.backbone.features(self.intake(snippets)))


@pytest.mark.slow
@torch.no_grad()
@pytest.mark.parametrize("model", ["test_vit", "xclip"])
def test_pictures_and_change_pooling_export_to_onnx(model, tmp_path):
    if model == "xclip":
        save_video_model(model, model := tmp_path)
    network = Pooled(described(model, FlowStreamConfig, **PICTURED)).eval()
    example, fields = (3 * torch.randn(count, 1, LENGTH, 2, SIZE, SIZE) for count in (2, 3))

    file = tmp_path / "stream.onnx"
    torch.onnx.export(network, (example,), file, dynamic_shapes=({0: "samples"},), verbose=False)

    (exported,) = onnxruntime.InferenceSession(file).run(None, {"snippets": fields.numpy()})
    assert_close(torch.tensor(exported), network(fields), rtol=1e-3, atol=1e-3)
