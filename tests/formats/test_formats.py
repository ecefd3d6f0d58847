"""What a release wrote, every later one opens whole. Never regenerate these folders."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import twostream
from twostream.store.upkeep import verify
from video_files import difference, panning

FORMAT_1, FORMAT_2 = (Path(__file__).parent / number for number in "12")


def test_a_store_of_format_1_opens_whole(tmp_path):
    store = twostream.open_store(shutil.copytree(FORMAT_1 / "store", tmp_path / "store"))
    assert (store.ids, list(store.failures), verify(store)) == (["pan é.mp4"], ["empty.avi"], [])
    frames = store.frames("pan é.mp4", range(store.num_frames("pan é.mp4")))
    originals = panning(5, 24, 32)
    nearest = [np.argmin([difference(frame, each) for each in originals]) for frame in frames]
    assert nearest == [0, 1, 2, 3, 4]
    for direction, x in (("forward", 1), ("backward", -1)):
        flow = store.flow("pan é.mp4", range(4), direction=direction)
        np.testing.assert_allclose(flow, np.broadcast_to([x, 0], (4, 24, 32, 2)), atol=0.1)


def test_a_store_of_format_2_opens_whole(tmp_path):
    store = twostream.open_store(shutil.copytree(FORMAT_2 / "store", tmp_path / "store"))
    assert (store.ids, list(store.failures), verify(store)) == (["pan é.mp4"], ["empty.avi"], [])
    np.testing.assert_allclose(store.named("pan é.mp4").times, np.arange(8) / 25)
    frames, originals = store.frames("pan é.mp4", range(8)), panning(8, 24, 32)
    nearest = [np.argmin([difference(frame, each) for each in originals]) for frame in frames]
    assert nearest == list(range(8))
    assert [layer.step for layer in store.flow_layers] == [2, 2]
    for direction, x in (("forward", 1), ("backward", -1)):
        flow = store.flow("pan é.mp4", range(7), direction=direction)
        np.testing.assert_allclose(np.median(flow, (1, 2)), [[x, 0]] * 7, atol=0.1)


@pytest.mark.parametrize("folder", [FORMAT_1, FORMAT_2], ids=["format 1", "format 2"])
def test_a_saved_model_predicts_what_it_did(folder):
    then = json.loads((folder / "prediction.json").read_text())
    now = twostream.load_model(folder / "model").predict(folder / "right.mp4")
    pairs = [
        (now["top"], then["top"]),
        (now.get("labels", []), then.get("labels", [])),
        *((now["streams"][s], then["streams"][s]) for s in ("rgb", "flow")),
    ]
    for guesses in pairs:
        new, old = ({each["label"]: each["probability"] for each in top} for top in guesses)
        assert new == pytest.approx(old, abs=5e-3)  # JPEG encoders differ a little between builds


def test_a_newer_model_is_refused_by_name(tmp_path):
    folder = shutil.copytree(FORMAT_1 / "model", tmp_path / "model")
    (folder / "model.json").write_text('{"format": 7}')
    with pytest.raises(twostream.InputError, match="has format 7"):
        twostream.load_model(folder)
