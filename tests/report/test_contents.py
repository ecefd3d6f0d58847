"""What a report says, against cases worked by hand."""

import base64
import csv
import io
import re
from dataclasses import replace

import av
import cv2
import numpy as np
import pytest

from made_reports import NAMES, evaluation
from twostream.inference.score_files import Scores
from twostream.objectives import MULTI_LABEL
from twostream.report import blocks, classes, clips, confidence, sweep, training
from twostream.report.blocks import Case, Gallery, Table, flattened
from twostream.search.outcomes import Outcome


def table(report, name):
    with (report.parent / f"tables/{name}.csv").open(encoding="utf-8-sig") as file:
        return list(csv.reader(file))[1:]


def tables(section):
    return {each.name: each for each in flattened(section.blocks) if isinstance(each, Table)}


def test_every_streams_mistakes_and_every_figure_are_beside_the_page(reports):
    report = reports.of_four_classes()
    assert [row[:3] for row in table(report, "mistakes")] == [["clip2.mp4", "跳舞", "walk"]]
    assert {row[0] for row in table(report, "mistakes-flow")} == {"clip2.mp4", "clip7.mp4"}
    assert table(report, "confusion")[1] == ["跳舞", "0", "1", "0", "1"]
    drawn = re.findall(r'<figure id="figure-([\w-]+)"', report.read_text())
    assert "confusion-rgb" in drawn
    for name in drawn:
        assert cv2.imread(report.parent / f"figures/{name}.png").std() > 5


def test_each_class_of_events_is_counted_and_timed(reports):
    report = reports.of_events()
    assert table(report, "events")[:2] == [
        ["<b>x</b>", "1", "2", "0", "1", "4.0", "6.5"],
        ["跳舞", "1", "0", "1", "0", "5.0", "0.0"],
    ]
    assert [row[1:5] for row in table(report, "mistakes") if row[5] == "fused"] == [
        ["4", "9", "跳舞", "missed"],
        ["15", "17", "<b>x</b>", "false"],
    ]


def test_a_clip_is_h264_at_the_true_speed_beside_its_flow(reports):
    sample = reports.samples([0])[0]._replace(start=2, end=5)
    gallery = Gallery("g", "", [Case(sample, "", [], ["all"])], {"all": ""}, [])
    (uri,) = clips.film([gallery], reports.clips).values()
    with av.open(io.BytesIO(base64.b64decode(uri.split(",")[1]))) as file:
        stream = file.streams.video[0].codec_context
        assert (stream.name, stream.pix_fmt) == ("h264", "yuv420p")
        assert file.duration / av.time_base == pytest.approx(3, abs=0.3)
        _, flow = np.hsplit(next(file.decode()).to_ndarray(format="rgb24"), 2)
    red, green, blue = flow.mean((0, 1))
    assert red > 220 and max(green, blue) < 120  # Motion to the right is red.


def test_a_video_that_the_store_lacks_only_loses_its_clip(reports):
    (sample,) = reports.samples([0])
    cases = [Case(each, "", [], ["all"]) for each in (sample._replace(content="gone"), sample)]
    assert list(clips.film([Gallery("g", "", cases, {}, [])], reports.clips)) == [("g", 1)]


@pytest.mark.parametrize(
    ("limit", "value", "videos"),
    [("MOST_CLIPS", 8, 8), ("MOST_SECONDS", -1, 6), ("MOST_BYTES", 9, 0)],
)
def test_cases_past_a_budget_are_listed_without_a_clip(reports, monkeypatch, limit, value, videos):
    monkeypatch.setattr(clips, limit, value)
    page = reports.of_classes(limit, NAMES, [0] * 12, {"rgb": [1] * 12}).read_text()
    assert (page.count("<article"), page.count("<video")) == (12, videos)


def test_a_full_page_still_has_a_case_for_every_cell(reports, monkeypatch):
    monkeypatch.setattr(blocks, "MOST_CASES", 20)
    report = reports.of_classes("full", NAMES, [0] * 500 + [2], {"rgb": [1] * 500 + [3]})
    page = report.read_text()
    assert page.count("<article") == 20 and "19 of 500" in page and "clip500.mp4" in page
    assert len(table(report, "mistakes")) == 501


@pytest.mark.slow
def test_a_hundred_thousand_wrong_guesses_make_a_page_of_bounded_size(reports):
    labels, *guesses = np.random.default_rng(0).integers(101, size=(4, 100_000))
    answers = dict(zip(("rgb", "flow", "fused"), guesses, strict=True))
    report = reports.of_classes("large", [f"class {n}" for n in range(101)], labels, answers)
    assert report.stat().st_size < 15_000_000
    assert len(table(report, "mistakes")) == (answers["fused"] != labels).sum()


def test_calibration_and_the_share_answered():
    # Four answers at 0.95, of which three are right, and two at 0.65, of which one is.
    stated, is_right = np.array([0.95] * 4 + [0.65] * 2), np.array([1, 1, 1, 0, 1, 0], bool)
    values, targets = np.log([stated, 1 - stated]).T, np.stack([is_right, ~is_right], 1)
    scores = Scores("abcdef", "xy", values, targets)
    assert confidence.calibration(scores).error == pytest.approx((4 * 0.2 + 2 * 0.15) / 6)
    shares = np.array([4 / 6, 1])
    assert confidence.accuracy_when_answering(scores, shares) == pytest.approx([3 / 4, 4 / 6])
    doubting = replace(scores, novelty=np.array([0, 0.5, 1, 2, 0.9, 1.1]))
    sentence = list(confidence.blocks({"rgb": doubting}))[1]
    assert "33.3% of these samples, and top-1 on the others is 1.000" in sentence


def test_with_several_labels_a_mistake_is_reached_from_each_of_its_classes(reports):
    samples = [s._replace(labels=(0, 1)) for s in reports.samples([0, 0])]
    values, targets = np.array([[3.0, 2, -1], [3, -2, 1]]), np.array([[1, 1, 0]] * 2, bool)
    scores = Scores([s.id for s in samples], "abc", values, targets, "gh", MULTI_LABEL)
    result = evaluation(2, {"rgb": scores.metrics()})
    _, looking, by_class, _ = classes.sections(result, {"rgb": scores}, samples, {})
    assert [row[:3] for row in tables(looking)["mistakes"].rows] == [["clip1.mp4", "a;b", "c"]]
    links = {row[0]: row[-1] for row in tables(by_class)["classes"].rows}
    assert links == {"a": (1, "#class-0"), "b": (1, "#class-1")}


def test_a_refit_is_described_apart_from_the_first_training():
    def history(*losses):
        epochs = [{"val/log_loss": loss, "val/top1": 0.5} if loss else {} for loss in losses]
        return [{"train/loss": 1.0, "train/top1": 0.5} | each for each in epochs]

    first = training.Network("rgb", 188, history(0.9, 0.4, 0.6))
    section = training.section([training.Network("rgb", 230, history(0, 0, 0))], [first])
    assert "refit" in section.blocks[0]
    assert tables(section)["training"].rows == [["RGB", 230, 3, 3, 1.0]]
    assert tables(section)["first-training"].rows == [["RGB", 188, 3, 2, 1.0, 0.4, 0.5]]


def test_the_chosen_trial_is_marked_though_another_has_less_loss():
    outcomes = [
        Outcome(name=f"trial-00{n}", params={"model.fusion": fusion}, log_loss=loss, top_k=(0.9,))
        for n, (fusion, loss) in enumerate([("late", 0.5), ("late", 0.31), ("gated", 0.3)])
    ]
    section = sweep.section(outcomes, outcomes[1], is_pinned=False)
    marked = [each.rows[each.chosen][:2] for each in tables(section).values()]
    assert marked == [["late", 0.31], ["trial-001 late", 0.31]]
    assert "within the noise" in section.blocks[1]
