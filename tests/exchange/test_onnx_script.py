"""The manual's script, run where neither this package nor torch can be imported."""

import json
import os
import re
import shutil
import subprocess
import venv
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
import torch

import twostream
from models.small import save
from twostream.exchange.onnx_export import export_onnx
from twostream.flow.config import FlowConfig
from twostream.models.config import ModelConfig
from twostream.models.two_stream import blank_model
from twostream.sampling.snippets import read_snippets, values
from video_files import encode, texture

MANUAL = Path(__file__).parents[2] / "docs/deploying.md"
KEEPING_INPUTS = """
import numpy, runpy, sys
numpy.savez(sys.argv[2], **runpy.run_path("classify.py")["inputs"])
"""
GRID = {"backbone": "grid", "weights": "scratch", "size": 32}
DIS = {"flow": {"method": "dis"}, "flow_identity": FlowConfig(method="dis").identity()}
MODELS = {
    "rgb": (
        {"rgb": GRID | {"length": 4, "spread": True}, "flow": None, "objective": "multi_label"},
        {"fps": 25, "views": {"positions": 1, "scale": None}, "frames": {"short_side": 64}}
        | {"thresholds": {"rgb": [0.001, 0.999, 0.001]}},
    ),
    "strided": (
        {"rgb": GRID | {"length": 2, "stride": 3}, "flow": GRID | {"length": 3, "stride": 4}},
        {"fps": 25, "flow_step": 2, "views": {"positions": 2, "crops": 2, "flip": True}} | DIS,
    ),
    "spread": (
        {"rgb": GRID, "flow": GRID | {"length": 4, "spread": True, "subtract_mean": False}},
        {"fps": 20, "frames": {"short_side": 112, "fps": 20}} | DIS,
    ),
}


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bare")
    venv.create(folder, symlinks=True)
    (site,) = folder.glob("lib/*/site-packages")
    for name in ("onnxruntime", "cv2", "numpy"):
        shutil.copytree(Path(find_spec(name).origin).parent, site / name, copy_function=os.symlink)
    for libraries in Path(np.__file__).parents[1].glob("*.libs"):
        (site / libraries.name).symlink_to(libraries)
    (code,) = re.findall(r'```python\n("""python classify.*?)```', MANUAL.read_text(), re.DOTALL)
    (folder / "classify.py").write_text(code)

    def run(*arguments):
        command = [folder / "bin/python", "-I", *arguments]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True)

    assert all(run("-c", f"import {name}").returncode for name in ("twostream", "torch"))
    return lambda model, video: run("-c", KEEPING_INPUTS, model, video)


def swaying(path, fps):
    """Two seconds in which both the colours and the motion keep changing."""
    detail = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)
    picture, frames = texture(96, 128) // 2 + cv2.resize(detail, (128, 96)) // 2, []
    for time in np.arange(round(2 * fps) + 1) / fps:
        turn = cv2.getRotationMatrix2D((40, 30), 12 * np.sin(3 * time), 1 + 0.1 * time**2)
        frames.append(cv2.warpAffine(picture, turn, (128, 96), borderMode=cv2.BORDER_REFLECT))
        frames[-1][..., 2] = 120 * time
    return encode(path, frames, rate=fps, options={"preset": "veryfast"})


def exported(name, folder):
    settings, about = MODELS[name]
    torch.manual_seed(0)
    fusion = "mean" if settings["flow"] else None
    model = blank_model(ModelConfig(**settings, fusion=fusion), 3).eval()
    for stream in model.streams.values():
        torch.nn.init.normal_(stream.head.weight, std=0.5)
    saved = save(model, folder)
    (saved / "model.json").write_json((saved / "model.json").read_json() | about)
    export_onnx(saved, saved / "model.onnx")
    return folder / "model.onnx"


@pytest.mark.parametrize("name", ["rgb", "strided", pytest.param("spread", marks=pytest.mark.slow)])
def test_it_gives_predicts_probabilities_at_any_rate(script, tmp_path, name):
    file, model = exported(name, tmp_path), twostream.load_model(tmp_path)
    for fps in (15, 25, 60):
        video = swaying(tmp_path / f"{fps}.mp4", fps)

        ended, expected = script(file, video), model.predict(video)

        assert ended.returncode == 0, ended.stderr
        answer = json.loads(ended.stdout)
        probabilities = {each["label"]: each["probability"] for each in expected["top"]}
        assert answer["probabilities"] == pytest.approx(probabilities, abs=0.02)
        assert answer.get("labels") == (["class 0", "class 2"] if name == "rgb" else None)
        assert 0.1 < max(probabilities.values()) < 0.95  # Certainty would hide any difference.
        ours = values(read_snippets(model.clip(video), model.card.model.inputs, model.views), "cpu")
        for stream, theirs in np.load(f"{video}.npz").items():
            each_picture = np.abs(theirs - ours[stream].numpy()).mean((3, 4, 5))
            assert each_picture.max() < {"rgb": 0.02, "flow": 0.08}[stream]

    if name == "strided":
        graph = onnx.load(file)
        (entry,) = (each for each in graph.metadata_props if each.key == "preprocessing")
        entry.value = entry.value.replace('"dis"', '"tvl1"')
        onnx.save(graph, file)
        refused = script(file, video)
        assert refused.returncode == 1 and "not this model's tvl1" in refused.stderr
