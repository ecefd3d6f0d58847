"""A backbone, a fusion and a loss from files outside the package."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest

import twostream as package
from twostream.plugins import load_plugin, source_digest

from .projects import FLOW, steps, texture, write_clip

DOCS = Path(__file__).parents[2] / "docs"
ALL_THREE = (
    "model.rgb.backbone=my_backbone:MyNet",
    "model.flow={backbone: 'my_backbone:MyNet', size: 16, length: 2}",
    "model.fusion=my_fusion:Product",
    "train.loss=my_loss:focal",
)

WHERE = """
from torch import nn

from twostream import Backbone, FeatureFusion


class Quarters(Backbone):
    width = token_width = 3

    def __init__(self, channels):
        super().__init__()
        self.trunk = nn.Sequential(nn.AdaptiveAvgPool2d(2))
        self.neck = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())


class Where(FeatureFusion):
    needs_tokens = True

    def __init__(self, config, rgb, flow, classes):
        super().__init__(config, rgb, flow)
        self.head = nn.Linear(4 * rgb.token, classes)

    def join(self, r, f, rgb_tokens, flow_tokens):
        return rgb_tokens.flatten(2)
"""


@pytest.fixture
def manual(finished, tmp_path_factory, monkeypatch):
    """The folder of the manual's examples. It is always the same, since workers outlive a test."""
    (folder := tmp_path_factory.getbasetemp() / "plug-ins").mkdir(exist_ok=True)
    text = "".join((DOCS / page).read_text() for page in ("backbones.md", "plugins.md"))
    examples = re.findall(r"```python\n(# (my_\w+)\.py\n.*?)```", text, re.DOTALL)
    assert len(examples) == 3
    for source, name in examples:
        assert len(source.splitlines()) < 25
        (folder / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(folder)
    return folder


def edit(file, old, new):
    source = file.read_text()
    assert old in source
    file.write_text(source.replace(old, new))


def test_the_manuals_plug_ins_train_and_load_only_when_trusted(twostream, manual):
    learning = ("train.layers=all", "train.optimiser=adamw", "train.epochs=2", "train.workers=1")
    arguments = ("tiny.yaml", *ALL_THREE, *learning, "train.min_epoch_samples=128", "--json")

    result = twostream("run", *arguments).json

    assert (result["fusion"], result["top1"]["fused"]) == ("my_fusion:Product", 1)
    predict = ("predict", result["model"], "videos/red/red0.y4m", "--json")
    evaluate = ("evaluate", "tiny.yaml", f"evaluate.model={result['model']}", "--json")
    del sys.modules["my_backbone"], sys.modules["my_fusion"]
    for ended in (twostream(*predict), twostream(*evaluate)):
        assert ended.status == 2 and "my_backbone:MyNet and my_fusion:Product" in ended.stderr
    assert not {"my_backbone", "my_fusion"} & set(sys.modules)
    assert twostream(*predict, "--trust-code").json[0]["top"][0]["label"] == "red"
    assert twostream(*evaluate, "evaluate.trust_code=true").json["top1"] == result["top1"]

    trained = steps("training")
    edit(manual / "my_fusion.py", "r * f + r + f", "0 * r")
    assert twostream("run", *arguments).json["top1"]["fused"] == 0.5
    assert steps("training") == trained


def test_an_edited_backbone_or_loss_is_trained_again_as_it_now_is(manual):
    def head():
        settings = {"model.rgb.backbone": "my_backbone:MyNet", "train.loss": "my_loss:focal"}
        model = package.load_model(package.train("tiny.yaml", settings)["model"], trust_code=True)
        return model.model.stream("rgb").head.weight

    assert head().shape == (2, 64)
    edit(manual / "my_backbone.py", "64", "32")
    assert (weight := head()).shape == (2, 32) and weight.any()
    edit(manual / "my_loss.py", "** 2 * log_loss", "* 0")
    assert not head().any()


def test_editing_the_file_that_sets_a_loss_up_makes_it_stale(project):
    digests = set()
    for weight in (0.1, 0.25):
        loss = f"torch.nn.CrossEntropyLoss(label_smoothing={weight})"
        Path("smooth.py").write_text(f"import torch\nloss = {loss}")
        digests.add(source_digest("smooth:loss"))
        assert load_plugin("smooth:loss").label_smoothing == weight
    assert len(digests) == 2


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("model.rgb.backbone=my_backbone:MyNett", "did you mean 'MyNet'"),
        ("model.rgb.backbone=my_loss:focal", "must be a subclass of twostream.Backbone"),
        ("train.loss=nowhere:focal", "No module named 'nowhere'"),
    ],
)
def test_check_tries_the_import(twostream, manual, setting, message):
    assert twostream("check", "tiny.yaml", *ALL_THREE).status == 0
    ended = twostream("check", "tiny.yaml", setting)
    assert ended.status == 2 and message in ended.stderr


def test_a_fusion_learns_from_cached_tokens_what_pooling_loses(project):
    def film(path, seed, is_top):
        picture = texture(seed) // 2
        picture[:16] += 100
        return write_clip(path, np.stack([picture if is_top else picture[::-1]] * 3))

    rows = ["path,label,split\n"]
    for n in range(12):  # Each clip's mirror image is in the other class, with the same mean.
        for name in ("top", "bottom"):
            film(Path(f"videos/{name}{n}.y4m"), n, name == "top")
            rows.append(f"{name}{n}.y4m,{name},{'train' if n < 8 else 'test'}\n")
    Path("list.csv").write_text("".join(rows))
    Path("where.py").write_text(WHERE)
    settings = {"data.splits": "list.csv", "model.flow": FLOW, "sweep.head.lr": 0.02}

    result = package.run(
        "tiny.yaml",
        settings | {"model.rgb.backbone": "where:Quarters", "model.fusion": "where:Where"},
    )

    assert result["top1"] == {"rgb": 0.5, "flow": 0.5, "fused": 1}
    model = package.load_model(result["model"], trust_code=True)
    for name in ("top", "bottom"):
        (best,) = model.predict(film(Path("fresh.y4m"), 99, name == "top"), 1)["top"]
        assert best["label"] == name and best["probability"] > 0.8
