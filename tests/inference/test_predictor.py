import json
import shutil
import tracemalloc
from pathlib import Path

import pytest

import twostream
from made_stores import extract_here
from twostream.video.encode import write_video
from video_files import panning

MODEL = Path(__file__).parents[1] / "formats/1/model"


def test_prediction_resamples_to_the_models_rate_as_extraction_did(tmp_path):
    folder = shutil.copytree(MODEL, tmp_path / "model")
    card = json.loads((folder / "model.json").read_text())
    card["frames"]["fps"] = 25
    (folder / "model.json").write_text(json.dumps(card))
    write_video(tmp_path / "fast.mp4", panning(40, 24, 32), 50, lossless=True)
    store, _ = extract_here(tmp_path, tmp_path / "store", "block", fps=25)
    assert (store.num_frames("fast.mp4"), store.fps("fast.mp4")) == (20, 25)
    assert store.flow("fast.mp4", [3])[0, 12, 16, 0] == pytest.approx(2, abs=0.1)
    assert len(twostream.load_model(folder).clip(tmp_path / "fast.mp4").timing.times) == 20


def test_a_long_video_takes_no_more_memory_than_a_short_one(tmp_path):
    predictor, frames, peaks = twostream.load_model(MODEL), panning(50, 24, 32), []
    for repeats in (10, 400):
        write_video(tmp_path / "a.mp4", frames * repeats, 25)
        tracemalloc.start()
        predictor.predict(tmp_path / "a.mp4")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 2**20  # its 20,000 frames would take 46 MB
