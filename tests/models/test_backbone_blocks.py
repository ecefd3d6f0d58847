import copy
import re
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from twostream.models.backbones.build import build_backbone
from twostream.models.stream import Stream
from twostream.models.stream_config import FlowStreamConfig, StreamConfig
from twostream.models.weights import initialise

MANUAL = Path(__file__).parents[2] / "docs" / "backbones.md"


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("resnet18", 4),
        ("vit_tiny_patch16_224", 12),
        ("mobilenetv2_100", 7),
        ("convnext_atto", 4),
        ("vgg11", 8),
        ("cnn_m", 5),
        ("c3d", 8),
        ("i3d", 3 + 9),
        ("slowfast", 1 + 4),
        ("grid", 0),
        ("torchvision:r3d_18", 4),
    ],
)
def test_blocks_are_a_networks_stages_and_share_no_parameter(name, count):
    with torch.device("meta"):
        backbone = build_backbone(StreamConfig(backbone=name))

    in_blocks = [parameter for block in backbone.blocks() for parameter in block.parameters()]
    assert len(backbone.blocks()) == count
    assert len(set(in_blocks)) == len(in_blocks)
    assert set(in_blocks) <= set(backbone.parameters())


@pytest.mark.parametrize(("spread", "prefix"), [(False, "net"), (True, "image.net")])
def test_a_vits_embeddings_are_spared_weight_decay(spread, prefix):
    backbone = build_backbone(StreamConfig(backbone="test_vit", spread=spread))

    assert backbone.no_weight_decay() == {f"{prefix}.pos_embed", f"{prefix}.cls_token"}


@pytest.mark.parametrize("name", ["test_resnet", "test_vit", "slowfast"])
def test_checkpointing_keeps_less_and_changes_no_gradient_or_statistic(name):
    torch.manual_seed(0)
    plain = build_backbone(StreamConfig(backbone=name, size=64, length=2, spread=True))
    checkpointed, clips = copy.deepcopy(plain), torch.randn(2, 3, 2, 64, 64)
    checkpointed.use_gradient_checkpointing()

    def step(backbone):
        kept = []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(1) or t, lambda t: t):
            loss = backbone.pool(backbone.features(clips))[:, ::2].square().sum()
        gradients = torch.autograd.grad(loss, list(backbone.parameters()))
        statistics = [buffer for name, buffer in backbone.named_buffers() if "running" in name]
        return len(kept), [*gradients, *statistics]

    (kept, expected), (kept_with_checkpoints, found) = step(plain), step(checkpointed)

    assert_close(found, expected)
    assert kept_with_checkpoints < kept / 2


@pytest.mark.parametrize(
    ("config", "channels"),
    [
        (StreamConfig(), 3),
        (FlowStreamConfig(length=5), 10),
        (FlowStreamConfig(spread=True), 2),
        (FlowStreamConfig(spread=True, picture=True), 3),
    ],
)
def test_the_manuals_plug_in_starts_as_it_was_built(tmp_path, monkeypatch, config, channels):
    (code,) = re.findall(r"```python\n(# my_backbone\.py\n.*?)```", MANUAL.read_text(), re.DOTALL)
    code = code.replace("from twostream import", "from twostream.models.backbones.base import")
    (tmp_path / "manual_backbone.py").write_text(code)
    monkeypatch.chdir(tmp_path)
    stream = Stream("rgb", config.model_copy(update={"backbone": "manual_backbone:MyNet"}), 2)
    as_built = copy.deepcopy(stream.state_dict())

    initialise(stream)

    assert_close(stream.state_dict(), as_built)
    assert next(stream.backbone.parameters()).shape[1] == channels
