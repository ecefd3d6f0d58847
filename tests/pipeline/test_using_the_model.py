"""Prediction, export and serving give what evaluation gave."""

import base64
import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import pyarrow.parquet as pq
import pytest
import requests
import torch

import twostream as package
from local_servers import free_port, serving
from twostream.sampling.clip import stored_clip
from twostream.sampling.snippets import read_snippets, values
from twostream.video.config import FrameConfig
from twostream.video.decode import read_frames
from twostream.video.encode import write_video


@pytest.fixture(scope="module")
def evaluated(result):
    """Each test video's probabilities by class, from the store."""
    rows = pq.read_table(f"{result['scores']}/fused.parquet").to_pylist()
    return {
        row["video"]: {k[6:]: np.exp(v) for k, v in row.items() if k.startswith("score:")}
        for row in rows
    }


def probabilities(prediction):
    return {each["label"]: each["probability"] for each in prediction["top"]}


def test_predict_on_files_gives_what_evaluate_gave_from_the_store(
    twostream, experiment, result, evaluated
):
    paths = [experiment.folder / "videos" / video for video in evaluated]
    predictions = twostream("predict", result["model"], *paths, "--top", 6, "--json").json
    assert [each["video"] for each in predictions] == list(map(str, paths))
    for prediction, expected in zip(predictions, evaluated.values(), strict=True):
        assert probabilities(prediction) == pytest.approx(expected, abs=1e-3)
        assert set(prediction["streams"]) == {"rgb", "flow"}


def test_the_loader_and_predict_make_the_same_tensors(experiment, result, evaluated):
    predictor, video = package.load_model(result["model"]), next(iter(evaluated))
    store = package.open_store(experiment.folder / "store")
    stored = stored_clip(store.named(video), {"forward": store.flow_layer()}, predictor.card.fps)
    computed = predictor.clip(experiment.folder / "videos" / video)
    inputs = (
        values(read_snippets(clip, predictor.card.model.inputs, predictor.views), "cpu")
        for clip in (stored, computed)
    )
    loaded, predicted = inputs
    assert loaded["rgb"].equal(predicted["rgb"])
    # A process that has just compiled the solver may round a rare vector to the next level.
    assert (loaded["flow"] - predicted["flow"]).abs().mean() < 1e-3


def test_a_folder_is_predicted_past_a_broken_file(twostream, experiment, result):
    ended = twostream("predict", result["model"], experiment.folder / "videos/up", "--json")
    predictions = json.loads(ended.stdout)
    assert (ended.status, len(predictions)) == (2, 36)
    assert [Path(each["video"]).name for each in predictions if "error" in each] == ["broken.avi"]


def test_a_timeline_follows_the_action_and_evidence_is_drawn(
    twostream, experiment, result, tmp_path
):
    clips = [next((experiment.folder / "videos" / name).iterdir()) for name in ("left", "down")]
    frames = [frame for clip in clips for frame in read_frames(clip, FrameConfig(short_side=None))]
    write_video(tmp_path / "both.mp4", frames, 11, lossless=True)
    options = ("--timeline", "--window", 1, "--explain", "--out", tmp_path, "--json")
    (prediction,) = twostream("predict", result["model"], tmp_path / "both.mp4", *options).json
    moments = [
        (m["start_seconds"], m["end_seconds"], m["top"][0]["label"]) for m in prediction["timeline"]
    ]
    assert moments == [(0, 1, "left"), (1, 2, "down")]
    assert [side // 224 for side in cv2.imread(prediction["explanation"]).shape[:2]] == [4, 2]


def test_the_registry_has_the_chosen_model(
    twostream, experiment, result, evaluated, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    video, expected = next(iter(evaluated.items()))
    options = (
        experiment.folder / "videos" / video,
        "--top",
        6,
        "--tracking-uri",
        experiment.tracking_uri,
        "--json",
    )
    (prediction,) = twostream("predict", "models:/small/1", *options).json
    assert probabilities(prediction) == pytest.approx(expected, abs=1e-3)
    assert twostream("predict", "models:/smal/1", *options).status == 2


def test_onnx_runtime_agrees_with_torch(twostream, experiment, result, evaluated, tmp_path):
    assert twostream("export", result["model"], "--out", tmp_path / "m.onnx").status == 0
    session, predictor = (
        onnxruntime.InferenceSession(tmp_path / "m.onnx"),
        package.load_model(result["model"]),
    )
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    for video in list(evaluated)[::7]:
        clip = predictor.clip(experiment.folder / "videos" / video)
        inputs = values(read_snippets(clip, predictor.card.model.inputs, predictor.views), "cpu")
        (row,) = session.run(["probabilities"], {k: v.numpy() for k, v in inputs.items()})[0]
        assert dict(zip(classes, row, strict=True)) == pytest.approx(evaluated[video], abs=1e-3)


def test_features_are_exported_for_the_whole_store(
    twostream, experiment, result, evaluated, tmp_path
):
    options = (
        "--format",
        "features",
        "--store",
        experiment.folder / "store",
        "-o",
        tmp_path / "f.parquet",
    )
    assert twostream("export", result["model"], *options, "--json").json["videos"] == 210
    rows = {row["video"]: row for row in pq.read_table(tmp_path / "f.parquet").to_pylist()}
    head = package.load_model(result["model"]).model.stream("rgb").head
    rgb = pq.read_table(f"{result['scores']}/rgb.parquet").to_pylist()[0]
    from_features = head(torch.tensor(rows[rgb["video"]]["rgb"])).log_softmax(0).tolist()
    assert from_features == pytest.approx(
        [v for k, v in rgb.items() if k.startswith("score:")], abs=1e-3
    )


def test_the_logged_model_is_served_without_the_package_and_takes_only_bytes(
    experiment, result, evaluated, tmp_path
):
    client, _ = experiment.runs()
    model = client.get_model_version("small", "1").source
    # An environment with the libraries, but not the file that makes this checkout importable.
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    (site,) = (tmp_path / "env").glob("lib/*/site-packages")
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    python, port = tmp_path / "env/bin/python", free_port()
    (tmp_path / "env/bin/uvicorn").write_text(f'#!/bin/sh\nexec "{python}" -m uvicorn "$@"\n')
    (tmp_path / "env/bin/uvicorn").chmod(0o755)
    environment = os.environ | {"PATH": f"{python.parent}:{os.environ['PATH']}", "PYTHONPATH": ""}
    assert subprocess.run(
        [python, "-c", "import twostream.errors"], env=environment, capture_output=True
    ).returncode

    video, expected = next(iter(evaluated.items()))
    path = experiment.folder / "videos" / video
    command = [
        python,
        "-m",
        "mlflow",
        "models",
        "serve",
        "-m",
        model,
        "-p",
        port,
        "--env-manager",
        "local",
    ]
    with serving(command, f"http://127.0.0.1:{port}/ping", environment):
        records = [
            {"video": base64.b64encode(each).decode()} for each in (path.read_bytes(), bytes(path))
        ]
        url = f"http://127.0.0.1:{port}/invocations"
        reply = requests.post(url, json={"dataframe_records": records}, timeout=120)
    from_bytes, from_path = reply.json()["predictions"]
    assert probabilities(from_bytes).items() and all(
        p == pytest.approx(expected[label], abs=1e-3)
        for label, p in probabilities(from_bytes).items()
    )
    assert set(from_bytes) == {"top", "streams", "unknown"} and set(from_path) == {"error"}
