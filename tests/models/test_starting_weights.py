import socket
from pathlib import PurePath

import pytest
import safetensors.torch
import timm
import torch
from torch.testing import assert_close
from torchvision.models import GoogLeNet_Weights
from torchvision.models.optical_flow import Raft_Small_Weights, raft_small

from models.small import as_if_trained, random_inputs, save, small_config, small_model
from twostream.errors import InputError
from twostream.models.backbones.adaptation import adapt
from twostream.models.backbones.build import build_backbone
from twostream.models.stream import Stream
from twostream.models.stream_config import StreamConfig
from twostream.models.weights import initialise

FIRST = "conv1.0.weight"  # of test_resnet


def start(stream, classes=3, seed=0, **settings):
    torch.manual_seed(seed)
    network = Stream(stream, small_config(**{stream: settings}).streams[stream], classes).eval()
    initialise(network)
    return network


@pytest.fixture
def image_weights():
    return as_if_trained(timm.create_model("test_resnet")).state_dict()


@pytest.fixture
def file(tmp_path, image_weights):
    safetensors.torch.save_file(image_weights, tmp_path / "image.safetensors")
    return str(tmp_path / "image.safetensors")


def test_a_filter_crosses_to_flow_as_its_mean_over_rgb():
    filters = torch.tensor([[1.0, 2, 6], [-3, 0, 0]]).view(2, 3, 1, 1)

    crossed = adapt(filters, torch.Size([2, 6, 1, 1]), takes_flow=True)

    assert crossed.flatten(1).tolist() == [[3] * 6, [-1] * 6]


def test_a_filter_crosses_to_flow_and_is_inflated_at_once():
    filters = torch.tensor([2.0, 4, 12]).view(1, 3, 1, 1)

    crossed = adapt(filters, torch.Size([1, 2, 3, 1, 1]), takes_flow=True)

    assert crossed.view(2, 3).tolist() == [[2, 2, 2]] * 2


def test_a_flow_stream_takes_all_of_an_image_networks_weights(file, image_weights):
    own = start("flow", weights=file, length=5).backbone.net.state_dict()

    red, green, blue = image_weights[FIRST].unbind(1)
    assert_close(own.pop(FIRST), torch.stack([(red + green + blue) / 3] * 10, dim=1))
    assert_close(own, {name: image_weights[name] for name in own})


def test_stacked_rgb_sees_a_frozen_video_as_one_frame(file):
    frame = random_inputs(small_config())["rgb"]

    stacked = start("rgb", weights=file, length=11).encode(
        {"rgb": frame.expand(2, 1, 11, 3, 64, 64)}
    )

    assert_close(stacked.pooled, start("rgb", weights=file).encode({"rgb": frame}).pooled)


def test_imagenet_means_timms_pretrained_weights(monkeypatch, image_weights):
    monkeypatch.setattr(
        "timm.models._builder.load_state_dict_from_hf", lambda *_, **__: dict(image_weights)
    )

    own = start("rgb", weights="imagenet").backbone.net.state_dict()

    assert_close(own, {name: image_weights[name] for name in own})


def test_cnn_m_takes_a_file_with_the_papers_layer_names():
    with torch.device("meta"):
        tower = build_backbone(StreamConfig(backbone="cnn_m"))
    layers = ["conv1", "conv2", "conv3", "conv4", "conv5", "fc6", "fc7"]
    names = [f"{layer}.{kind}" for layer in layers for kind in ("weight", "bias")]

    assert tower.own_names(dict.fromkeys(names)).keys() == tower.state_dict().keys()


@pytest.mark.parametrize("stream", ["rgb", "flow"])
@pytest.mark.parametrize("classes", [3, 7])
def test_a_saved_model_gives_its_backbone_under_a_new_head(tmp_path, stream, classes):
    parent = as_if_trained(small_model(classes=3))

    child = start(stream, classes, seed=5, weights=str(save(parent, tmp_path)))

    assert_close(child.backbone.state_dict(), parent.stream(stream).backbone.state_dict())
    assert_close(child.head.weight, start(stream, classes, seed=5).head.weight)


def test_a_flow_network_starts_from_a_file_and_from_a_saved_model(tmp_path):
    raft = raft_small().state_dict()
    torch.save(raft, tmp_path / "raft.pth")
    parent = small_model(flow={"size": 128, "network": {"weights": "scratch"}})

    def starts_as(weights):
        stream = start("flow", seed=5, size=128, length=1, network={"weights": str(weights)})
        return stream.intake.flow_network.raft.state_dict()

    assert_close(starts_as(tmp_path / "raft.pth"), raft)
    saved = parent.stream("flow").intake.flow_network.raft.state_dict()
    assert_close(starts_as(save(parent, tmp_path / "model")), saved)


@pytest.fixture
def no_hub(monkeypatch):
    def unreachable(*_, **__):
        raise socket.gaierror("Name or service not known")

    monkeypatch.setattr(GoogLeNet_Weights, "get_state_dict", unreachable)
    monkeypatch.setattr(Raft_Small_Weights, "get_state_dict", unreachable)
    monkeypatch.setattr("timm.models._builder.load_state_dict_from_hf", unreachable)


@pytest.mark.parametrize(
    ("stream", "settings", "key"),
    [
        ("rgb", {"weights": "imagenet"}, "model.rgb.weights"),
        ("flow", {"weights": "imagenet", "backbone": "i3d", "length": 4}, "model.flow.weights"),
        ("rgb", {"weights": "imagenet", "backbone": "grid"}, "model.rgb.weights"),
        ("flow", {"size": 128, "length": 1, "network": {}}, "model.flow.network.weights"),
    ],
)
def test_weights_that_cannot_be_downloaded_name_the_key_for_a_file(no_hub, stream, settings, key):
    with pytest.raises(InputError, match=f"set {key} to a local weights file, or to scratch"):
        start(stream, **settings)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("empty.pth", b"", "not a file of plain, named tensors"),
        ("page.pth", b"hello, this is a web page", "not a file of plain, named tensors"),
        ("cut.safetensors", b"\x40" + bytes(7) + b"{", "not a file of plain, named tensors"),
        ("object.pth", {"path": PurePath("pickled")}, "not a file of plain, named tensors"),
        ("nested.pth", {"state_dict": {}, "epoch": 3}, "not a file of plain, named tensors"),
        ("bare.pth", torch.zeros(1), "not a file of plain, named tensors"),
        ("other.pth", {"stem.weight": torch.zeros(1)}, f"lack net.{FIRST}"),
        ("wide.pth", {FIRST: torch.zeros(9, 3, 3, 3)}, r"shape \[9, 3, 3, 3\], where this"),
        ("absent.pth", None, "which does not exist"),
        ("imagnet", None, "did you mean 'imagenet'"),
    ],
)
def test_a_wrong_file_is_refused(tmp_path, name, content, message):
    if isinstance(content, bytes):
        (tmp_path / name).write_bytes(content)
    elif content is not None:
        torch.save(content, tmp_path / name)

    with pytest.raises(InputError, match=f"model.rgb.weights.*{message}"):
        start("rgb", weights=str(tmp_path / name))


def test_a_folder_that_is_no_model_is_refused(tmp_path):
    with pytest.raises(InputError, match="There is no saved model at"):
        start("rgb", weights=str(tmp_path))
