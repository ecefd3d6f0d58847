"""What a saved model gives through prediction, explanation and ONNX, and what it may import."""

import json
import shutil
import sys

import cv2
import numpy as np
import pytest
import torch

import twostream
from models.small import random_inputs, save, small_model
from twostream.exchange.onnx_export import export_onnx
from twostream.models.card import read_card
from twostream.models.saved import read_model, save_model
from twostream.models.tensor_files import under, write_weights
from twostream.storage import locate
from twostream.video.encode import write_video
from video_files import panning

ATTENTIVE = {"head": "attentive", "tokens": 3}
PICTURED = {"picture": True, "spread": True, "stride": 3}


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    write_video(file := tmp_path_factory.mktemp("video") / "a.mp4", panning(20), 25)
    return file


def opinionated(**settings):
    model = small_model(**settings)
    for name, parameter in model.named_parameters():
        if ".head." in name:
            torch.nn.init.normal_(parameter, std=0.2)
    return model


def probabilities(ranked):
    return {each["label"]: each["probability"] for each in ranked}


def test_frozen_weights_are_linked_and_a_copied_folder_loads_alone(tmp_path):
    model, prefix, work = small_model(), "streams.rgb.backbone.", tmp_path / "work"
    card, weights = read_card(save(model, work / "whole")), model.state_dict()
    write_weights(backbone := locate(work / "abc.safetensors"), under(prefix, weights))
    rest = {name: each for name, each in weights.items() if not name.startswith(prefix)}
    for name in "ab":
        save_model(locate(work / name), card, rest, {"rgb": backbone})

    assert (work / "abc.safetensors").stat().st_nlink == 3
    shutil.copytree(work / "a", tmp_path / "copy")
    shutil.rmtree(work)
    torch.testing.assert_close(read_model(locate(tmp_path / "copy"))[0].state_dict(), weights)


@pytest.mark.parametrize("key", ["fusion", "backbone"])
def test_foreign_code_is_imported_only_when_it_is_trusted(tmp_path, monkeypatch, key):
    module = f"foreign_{key}"
    (tmp_path / f"{module}.py").write_text("from twostream.models.fusions.features import Gated")
    monkeypatch.syspath_prepend(tmp_path)
    folder = save(small_model(fusion="gated"), tmp_path / "model")
    about = (folder / "model.json").read_json()
    (about["model"] if key == "fusion" else about["model"]["flow"])[key] = f"{module}:Gated"
    (folder / "model.json").write_json(about)

    assert read_card(folder).model.import_paths == [f"{module}:Gated"]
    for load in (twostream.load_model, lambda _: export_onnx(folder, folder / "model.onnx")):
        with pytest.raises(twostream.InputError, match=f"{module}:Gated; if you trust"):
            load(tmp_path / "model")
    assert module not in sys.modules
    if key == "fusion":
        assert twostream.load_model(tmp_path / "model", trust_code=True).model.fusion


def test_a_multi_label_model_names_the_classes_above_their_own_thresholds(tmp_path, video):
    model = small_model(objective="multi_label", fusion="mean")
    for stream, chances in zip(
        model.streams.values(), [[0.9, 0.7, 0.1], [0.7, 0.5, 0.5]], strict=True
    ):
        stream.head.load_state_dict(
            {"weight": torch.zeros(3, 96), "bias": torch.tensor(chances).logit()}
        )
    save(model, tmp_path, list("abc"), thresholds={"fused": (0.5, 0.7, 0.2)})

    prediction = twostream.load_model(tmp_path).predict(video, top=2)

    assert probabilities(prediction["top"]) == pytest.approx({"a": 0.8, "b": 0.6})
    assert probabilities(prediction["labels"]) == pytest.approx({"a": 0.8, "c": 0.3})


@pytest.mark.parametrize("backbone", ["test_resnet", "test_vit"])
def test_mixed_precision_predicts_and_explains_nearly_as_float32_does(tmp_path, video, backbone):
    stream = {"backbone": backbone}
    model = opinionated(rgb=stream | ATTENTIVE, flow=stream | PICTURED, fusion="cross_attention")
    exact, mixed = (
        twostream.load_model(str(save(model, tmp_path / each, precision=each, fps=25, flow_step=3)))
        for each in ("float32", "mixed")
    )

    ours, theirs = (probabilities(each.predict(video)["streams"]["rgb"]) for each in (mixed, exact))
    assert ours != theirs and ours == pytest.approx(theirs, abs=0.02)
    for predictor in (exact, mixed):
        png = np.frombuffer(predictor.explain(video, "class 1"), np.uint8)
        assert [side // 224 for side in cv2.imdecode(png, cv2.IMREAD_GRAYSCALE).shape] == [4, 4]


def test_onnx_gives_a_multi_label_models_probabilities(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    changing = PICTURED | {"pooling": "change"}
    model = opinionated(rgb=ATTENTIVE, flow=changing, objective="multi_label", fusion="late")
    folder = save(model, tmp_path, thresholds={"fused": (0.5, 0.7, 0.2)})
    inputs = random_inputs(model.config, videos=3)
    inputs["flow"][0] = 0  # Nothing moves or changes, so speeds and variances are exactly zero.

    export_onnx(folder, folder / "model.onnx")

    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    fused, rgb, flow = session.run(None, {name: each.numpy() for name, each in inputs.items()})
    for name, found in {"rgb": rgb, "flow": flow}.items():
        np.testing.assert_allclose(found, model.stream(name)(inputs).sigmoid().detach(), atol=1e-4)
    np.testing.assert_allclose(fused, (rgb + flow) / 2, atol=1e-5)
    assert json.loads(session.get_modelmeta().custom_metadata_map["thresholds"]) == [0.5, 0.7, 0.2]
