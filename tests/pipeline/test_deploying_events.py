"""A model of events on live video, on frames in memory, and served."""

import math
import threading

import numpy as np
import pandas as pd
import pytest

import twostream as package
from twostream.datasets.config import RecordingsConfig
from twostream.datasets.square_recordings import draw_frame, schedule
from twostream.live import events
from twostream.live.take import Take
from twostream.tracking.served import ServedModel
from video_files import encode
from watching import piped, set_clock, watched

CUES = schedule(RecordingsConfig(seed=1, seconds=25), 0)
STEP = 0.32


@pytest.fixture(scope="module")
def frames():
    return np.stack([draw_frame(CUES, number / 25) for number in range(25 * 25)])


@pytest.fixture
def video(frames, tmp_path):
    options = {"qp": "0", "preset": "ultrafast"}
    return encode(tmp_path / "a.mkv", frames, "libx264rgb", pix_fmt="rgb24", options=options)


def assert_cues(found):
    assert [each["label"] for each in found] == [cue.label for cue in CUES]
    times = [(each["start"], each["end"]) for each in found]
    np.testing.assert_allclose(times, [cue[:2] for cue in CUES], atol=2 * STEP, rtol=0)


def test_watch_encodes_each_step_once_and_tells_each_event_once(found, video, monkeypatch):
    moments, encode_steps = [], events.encode_steps

    def noting(model, clip, views):
        moments.extend(view.moment for view in views)
        return encode_steps(model, clip, views)

    monkeypatch.setattr(events, "encode_steps", noting)
    set_clock(monkeypatch, -math.inf)

    lines = watched(found["model"], piped(video))

    assert moments == pytest.approx([(step + 0.5) * STEP * 25 for step in range(79)])
    assert_cues(ended := [line for line in lines if line["type"] == "event"])
    for ours, whole in zip(ended, package.load_model(found["model"]).detect(video), strict=True):
        assert {key: ours[key] for key in whole} == pytest.approx(whole, abs=0.01)
    assert len({line["id"] for line in ended}) == len(CUES)
    assert {line["type"] for line in lines} == {"start", "event"}


def test_a_slow_detector_leaves_out_steps(found, video, monkeypatch):
    counts, has_ended = [], threading.Event()
    end, encode_steps = Take.end, events.encode_steps

    def slowly(model, clip, views):
        set_clock(monkeypatch, math.inf)
        has_ended.wait()
        counts.append(len(views))
        return encode_steps(model, clip, views)

    set_clock(monkeypatch, -math.inf)
    monkeypatch.setattr(Take, "end", lambda take: (end(take), has_ended.set()))
    monkeypatch.setattr(events, "encode_steps", slowly)

    lines = watched(found["model"], piped(video))

    assert counts[1:] == [1]
    assert all(line["end"] - line["start"] < 3.5 for line in lines if line["type"] == "event")


def test_frames_in_memory_and_served_bytes_give_the_same_events(found, frames, video):
    requests = pd.DataFrame({"video": [video.read_bytes(), bytes(video)]})

    of_bytes, of_path = ServedModel(found["model"]).predict(requests)

    assert_cues(of_bytes["events"])
    assert package.load_model(found["model"]).detect(frames, fps=25) == of_bytes["events"]
    assert set(of_path) == {"error"}


def test_onnx_export_is_refused(found, twostream, tmp_path):
    ended = twostream("export", found["model"], "--out", tmp_path / "m.onnx")

    assert ended.status == 2 and "only a classifier can be exported to ONNX" in ended.stderr
