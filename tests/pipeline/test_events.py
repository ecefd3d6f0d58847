"""`events` from generated recordings to the events of new ones."""

import csv
import shutil
from fractions import Fraction
from functools import cache, partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import twostream as package
from twostream.datasets.config import RecordingsConfig
from twostream.datasets.sample import Sample
from twostream.datasets.square_recordings import Cue, draw_frame, generate_recordings, schedule
from twostream.models.card import read_card
from twostream.storage import locate
from video_files import encode

from .projects import passed_samples

STEP = 0.32
CLOCKS = {  # the times of frames in seconds
    "15": lambda seconds: np.arange(0, seconds, 1 / 15),
    "29.97": lambda seconds: np.arange(0, seconds, 1001 / 30000),
    "60": lambda seconds: np.arange(0, seconds, 1 / 60),
    "variable": lambda seconds: np.append(
        0, np.random.default_rng(0).uniform(0.015, 0.065, int(25 * seconds)).cumsum()
    ),
    "late": lambda seconds: 7.5 + np.arange(0, seconds, 1 / 25),
}
ONE_CORE = {"train.cpus_per_worker": 1}


@pytest.fixture(scope="module")
def detector(found):
    return package.load_model(found["model"])


@pytest.fixture
def again(found, tmp_path, monkeypatch):
    """A copy of the folder of `found` to work in."""
    monkeypatch.chdir(shutil.copytree(found["folder"], tmp_path / "again"))


def recording(path, cues, times):
    stamps = np.rint(1000 * times).astype(int)
    draw = cache(partial(draw_frame, cues))  # Nothing happens for most of an hour.
    frames = [draw(30 if 30 < time < 3600 else time) for time in (stamps - stamps[0]) / 1000]
    rate = Fraction(len(times) / (times[-1] - times[0])).limit_denominator(1001)
    options = {"qp": "0", "preset": "ultrafast"}
    return encode(
        path, frames, rate=rate, milliseconds=stamps.tolist(), pix_fmt="yuv444p", options=options
    )


def assert_found(events, cues):
    assert [each["label"] for each in events] == [cue.label for cue in cues]
    times = [(each["start"], each["end"]) for each in events]
    np.testing.assert_allclose(times, [cue[:2] for cue in cues], atol=STEP, rtol=0)


def test_the_fusion_finds_every_event_and_flow_cannot_see_colour(found):
    assert (found["videos"], found["f1_50"]["fused"], found["edit"]["fused"]) == (2, 1, 1)
    assert found["f1_50"]["flow"] < 0.9
    assert found["events"] == pq.read_metadata(f"{found['scores']}/fused.parquet").num_rows


def test_detect_gives_the_events_that_were_scored(found, detector):
    scored = pq.read_table(f"{found['scores']}/fused.parquet").to_pylist()
    (videos,) = found["folder"].glob("twostream-work/output/videos/*")

    detected = [
        {"video": video} | event
        for video in dict.fromkeys(row["video"] for row in scored)
        for event in detector.detect(videos / video)
    ]

    assert detected == [row | {"score": pytest.approx(row["score"], abs=1e-3)} for row in scored]


@pytest.mark.parametrize("clock", CLOCKS)
def test_boundaries_are_within_a_step_at_any_rate(detector, tmp_path, clock):
    cues = schedule(RecordingsConfig(seed=1, seconds=25), 0)

    assert_found(detector.detect(recording(tmp_path / "a.mkv", cues, CLOCKS[clock](25))), cues)


@pytest.mark.slow
@pytest.mark.parametrize("clock", CLOCKS)
def test_boundaries_are_as_good_an_hour_in(detector, tmp_path, clock):
    early, late = (schedule(RecordingsConfig(seed=2, seconds=25), number) for number in (0, 1))
    cues = early + [Cue(start + 3600, end + 3600, label) for start, end, label in late]

    assert_found(detector.detect(recording(tmp_path / "a.mkv", cues, CLOCKS[clock](3640))), cues)


def test_a_finished_run_and_its_saved_model_give_the_same_scores(found, again):
    passes = passed_samples()
    repeated = package.run("events-quickstart", ONE_CORE)
    assert (repeated["run_id"], passed_samples()) == (found["run_id"], passes)

    of_saved = package.evaluate("events-quickstart", {"evaluate.model": found["model"]})
    assert (of_saved["map"], of_saved["frame_f1"]) == (found["map"], found["frame_f1"])


def test_a_model_is_used_only_for_its_own_kind_of_work(found, twostream):
    ended = twostream("predict", found["model"], next(found["folder"].glob("**/*.mp4")))
    assert ended.status == 2 and "twostream detect" in ended.stderr

    ended = twostream("run", "events-quickstart", "train.refit=true")
    assert ended.status == 2 and "train.refit is for classifying" in ended.stderr


@pytest.mark.cluster
def test_one_recording_with_overlaps_and_points_is_split_in_time(again):
    generate = {"recordings": 1, "seconds": 400, "overlap": True, "flashes": True}
    settings = {"data.generate": generate | {"fps": 10}, "train.workers": 2}
    result = package.run("events-quickstart", settings)

    assert "in time" in " ".join(result["notes"])
    assert result["f1_25"]["fused"] > 0.9
    events = pq.read_table(f"{result['scores']}/fused.parquet").to_pylist()
    assert min(each["start"] for each in events) > 300
    assert {each["label"] for each in events if each["start"] == each["end"]} == {"flash"}
    lasting = [each for each in events if each["label"] != "flash"]
    assert any(b["start"] < a["end"] - 1 for a, b in pairwise(lasting))
    of_saved = package.evaluate("events-quickstart", settings | {"evaluate.model": result["model"]})
    assert of_saved["f1_25"] == result["f1_25"]
    trained_on = Sample(
        "a.mp4", read_card(locate(result["model"])).trained_stretches[0][0], (), "a"
    )
    assert read_card(locate(result["model"])).seen([trained_on], ["red"]) == [trained_on]


@pytest.mark.cluster
def test_a_stream_can_be_fine_tuned_first_and_test_labels_change_no_model(again):
    Path("videos").mkdir()  # Its recordings end before the middle of their last step.
    generate_recordings(RecordingsConfig(recordings=6, seconds=40.08), locate("videos"))
    with Path("videos/splits.csv").open() as file:
        header, *rows = csv.reader(file)

    def run(test_label):
        is_test = [row[0].endswith("5.mp4") for row in rows]
        lines = [
            [*row[:3], test_label or row[3], "test"] if test else [*row, "train"]
            for row, test in zip(rows, is_test, strict=True)
        ]
        Path("labels.csv").write_text("\n".join(map(",".join, [[*header, "split"], *lines])))
        data = {"data.generate": None, "data.videos": "videos", "data.splits": "labels.csv"}
        flow = {"model.flow.backbone": "test_resnet", "model.flow.size": 32}
        tuning = {"train.flow": {"layers": "all", "epochs": 8, "lr": 0.005}}
        return package.run("events-quickstart", data | flow | tuning | ONE_CORE)

    result = run(test_label=None)

    assert result["f1_50"]["fused"] > 0.9
    flow = pq.read_table(f"{result['scores']}/flow.parquet")["label"].to_pylist()
    assert {"right", "down"} <= set(flow)
    mislabelled = run(test_label="red")
    assert mislabelled["model"] == result["model"] and mislabelled["f1_50"]["fused"] < 0.5
