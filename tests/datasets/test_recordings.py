"""Catalogs of whole recordings and their events."""

import math
import random
from itertools import combinations

import numpy as np
import pytest

from shared_data import DATA, needs_data
from twostream.datasets.annotation import Annotation, Event
from twostream.datasets.catalog import open_catalog
from twostream.datasets.config import DataConfig, RecordingsConfig
from twostream.datasets.square_recordings import Cue, draw_frame, schedule
from twostream.errors import InputError
from twostream.storage import locate
from twostream.video.config import FrameConfig
from twostream.video.decode import read_frames
from video_files import encode, greys

HEADER = "path,start,end,label"


def load(dataset, rows, header=HEADER, **settings):
    dataset.write("a.csv", "\n".join([header, *rows]))
    return dataset.load("a.csv", events=True, **settings)


def ids(catalog):
    return {name: [s.id for s in samples] for name, samples in catalog.subsets.items() if samples}


def test_a_sample_is_a_recording_with_the_classes_that_occur_in_it(dataset):
    dataset.add("1.avi", "2.avi", "3.avi", "4.avi", "unmentioned.avi")
    rows = [
        "1,5,9,b;a",
        "1,5,9,a",
        "1,2,2,c",
        "2,,,",
        "3,0,4,Background",
        "4,1,,b",
        "gone.avi,1,2,a",
    ]
    catalog = load(dataset, rows, test_fraction=0, validation_fraction=0)
    assert (catalog.classes, catalog.multi_label) == (("a", "b", "c"), False)
    assert [(s.id, s.labels) for s in catalog.train] == [
        ("1.avi", (0, 1, 2)),
        ("2.avi", ()),
        ("3.avi", ()),
        ("4.avi", (1,)),
    ]
    assert catalog.annotations == {
        "1.avi": Annotation((Event(2, 2, 2), Event(5, 9, 0), Event(5, 9, 1))),
        "2.avi": Annotation(()),
        "3.avi": Annotation(()),
        "4.avi": Annotation((Event(1, math.inf, 1),)),
    }
    assert catalog.missing == ("gone.avi",)
    assert any("unmentioned.avi" in note for note in catalog.notes)


def test_one_class_is_enough(dataset):
    dataset.add("1.avi", "2.avi")
    catalog = load(dataset, ["1,1,2,fall", "2,1,2,fall"])
    assert (catalog.classes, len(catalog.train), len(catalog.test)) == (("fall",), 1, 1)


@pytest.mark.parametrize(
    ("header", "rows", "message"),
    [
        ("path,label", ["1,a"], "needs the time of each event"),
        (HEADER, ["1,1,2,a", "1,10.5,11,a"], r"line 3: the event starts at 10.5 s, .* lasts 10 s"),
        (HEADER, ["1,1,14.5,a"], r"line 2: the event ends at 14.5 s"),
        (HEADER, ["1,5,15,a"], r"line 2: .*set data.time_unit"),
        (HEADER, ["1,1,,a", "1,4,5,a"], "line 2: 'a' has no end, yet starts again at 4 s"),
        (HEADER, ["1,1,2,"], "line 2: the label is empty"),
        (f"{HEADER},group", ["1,1,2,a,x", "1,3,4,a,y"], "under both 'x' and 'y'"),
        (f"{HEADER},split", ["1,1,2,a,train", "1,3,4,b,test"], "'b' .* has no training videos"),
    ],
)
def test_tables_that_cannot_be_used(dataset, header, rows, message):
    dataset.add_real("1.mp4", seconds=10)
    with pytest.raises(InputError, match=message):
        load(dataset, rows, header)


def test_events_need_a_table(dataset):
    dataset.add("a/1.avi", "b/2.avi")
    with pytest.raises(InputError, match=r"data.events needs data.splits"):
        dataset.load(events=True)


def test_an_end_a_little_past_the_video_is_clipped_at_any_rate(dataset):
    stamps = [*range(500, 900, 40), 4460, 8460]  # 8 s from the first frame, mostly at 25 fps
    encode(dataset.videos / "1.mp4", greys(range(12)), milliseconds=stamps)
    assert load(dataset, ["1,7,8.5,a"]).annotations["1.mp4"].events == (Event(7, 8, 0),)


@pytest.mark.parametrize("seed", range(12))
def test_a_split_keeps_groups_whole_and_every_class_in_training(dataset, seed):
    chance = random.Random(seed)
    count = chance.randint(1, 9)
    dataset.add(*(f"{n}.avi" for n in range(count)))
    groups = [chance.randrange(count) for _ in range(count)]
    rows = [
        f"{n},{t},{t + chance.choice([0, 4, 15])},{label},g{groups[n]}"
        for n in range(count)
        for t, label in zip(range(0, 200, 10), chance.choices("abz", [40, 9, 1], k=20), strict=True)
    ]
    catalog = load(dataset, rows, f"{HEADER},group")
    assert {label for s in catalog.train for label in s.labels} == set(range(len(catalog.classes)))
    assert any(s.labels for s in catalog.test)
    assert not catalog.leaked_groups()
    placed = [(name, s) for name, samples in catalog.subsets.items() for s in samples]
    is_timed = any("split in time" in note for note in catalog.notes)
    for (subset, one), (other_subset, other) in combinations(placed, 2):
        if one.video == other.video:
            first, second = sorted((one, other), key=lambda s: s.start)
            assert second.start - first.end == pytest.approx(5)
        elif groups[int(one.video[0])] == groups[int(other.video[0])]:
            assert is_timed or subset == other_subset


def test_the_split_lasts_when_recordings_are_added(dataset):
    dataset.add(*(f"{n}.avi" for n in range(20)))
    rows = [f"{n},1,2,a" for n in range(20)]
    before = load(dataset, rows[:10], save=True).assignment()
    assert sorted(before.values()).count("test") == 2
    assert before.items() <= load(dataset, rows).assignment().items()


def test_recordings_of_background_are_shared_out_too(dataset):
    dataset.add(*(f"{n}.avi" for n in range(10)))
    catalog = load(dataset, [f"{n},1,2,a" if n % 2 else f"{n},,," for n in range(10)])
    assert sorted(s.labels for s in catalog.test) == [(), (0,)]


@pytest.mark.parametrize(
    ("rare_at", "train", "test"), [(50, "@0-75", "@80-"), (90, "@25-", "@0-20")]
)
def test_one_recording_is_split_in_time_so_that_it_trains_every_class(
    dataset, rare_at, train, test
):
    dataset.add_real("1.mp4", seconds=100, fps=1)
    rows = [f"1,{t},{t + 2.5},a" for t in range(0, 100, 10)] + [f"1,{rare_at},{rare_at},rare"]
    catalog = load(dataset, rows)
    assert ids(catalog) == {"train": [f"1.mp4{train}"], "test": [f"1.mp4{test}"]}
    assert (catalog.train[0].labels, catalog.test[0].labels) == ((0, 1), (0,))
    assert any("split in time" in note for note in catalog.notes)


def test_a_partly_labelled_recording_is_split_within_its_labelled_part(dataset):
    dataset.add_real("1.mp4", seconds=200, fps=1)
    marks = [int(frame % 4 < 2) if frame < 42 else -1 for frame in range(200)]
    dataset.write("1_labels.csv", "background,a\n" + "".join(f"0,{mark}\n" for mark in marks))
    catalog = dataset.load("1_labels.csv", events=True)
    # A fifth of the 42 s is tested on, after a gap of a tenth.
    assert ids(catalog) == {"train": ["1.mp4@0-29.4"], "test": ["1.mp4@33.6-"]}


def test_events_that_huddle_in_a_long_recording_are_still_split(dataset):
    dataset.add_real("1.mp4", seconds=200, fps=1)
    catalog = load(dataset, ["1,2,4,a", "1,6,8,a", "1,10,12,a"])
    assert ids(catalog) == {"train": ["1.mp4@0-9"], "test": ["1.mp4@10-"]}


def test_a_broken_recording_takes_no_part_in_the_split(dataset):
    dataset.add_real("1.mp4", seconds=100, fps=1)
    dataset.add("2.mp4")
    catalog = load(dataset, [f"{n},{t},{t + 2.5},a" for n in (1, 2) for t in range(0, 100, 10)])
    assert ids(catalog) == {"train": ["1.mp4@0-75"], "test": ["1.mp4@80-"]}
    assert list(catalog.bad_files) == ["2.mp4"]


def test_a_split_column_that_divides_a_recording_makes_stretches(dataset):
    dataset.add("1.avi")
    rows = ["1,1,4,a,train", "1,6,9,a,train", "1,11,14,a,test", "1,13,20,a,train", "1,30,31,a,val"]
    catalog = load(dataset, ["1,,,,test", *rows], f"{HEADER},split")
    assert ids(catalog) == {
        "train": ["1.avi@0-10", "1.avi@14-25"],
        "validation": ["1.avi@25-"],
        "test": ["1.avi@10-14"],
    }
    assert not catalog.leaked_groups()
    assert dataset.check("a.csv", events=True).totals == {"train": 3, "validation": 1, "test": 1}


def test_check_measures_events_background_and_unlabelled_time(dataset):
    for video, seconds in {"1.mp4": 60, "2.mp4": 30, "3.mp4": 30}.items():
        dataset.add_real(video, seconds, fps=1)
    rows = ["1,0,12,a,train", "1,6,24,a,train", "1,21,27,b,train", "2,1,4,a,test"]
    load(dataset, rows, f"{HEADER},split")
    found = dataset.check("a.csv", events=True)
    assert found.totals == dataset.check("a.csv").totals == {"train": 3, "validation": 0, "test": 1}
    summary = found.events
    assert tuple(vars(summary.classes["a"]).values()) == pytest.approx((3, 27 / 60, 3, 12, 18))
    assert (summary.recordings, summary.unlabelled_recordings, summary.minutes) == (2, 1, 2)
    shares = summary.event_share, summary.background_share, summary.unlabelled_share
    assert shares == (0.25, 0.5, 0.25)


@needs_data
def test_real_recordings(dataset):
    root = DATA / "room-events"
    found = dataset.check(root / "events.csv", videos=str(root / "videos"), events=True)
    assert (found.totals["train"] + found.totals["validation"], found.totals["test"]) == (123, 93)
    assert found.totals == dataset.check(root / "events.csv", videos=str(root / "videos")).totals
    assert (len(found.classes), round(found.events.minutes), found.refusal) == (9, 37, None)


def test_generated_recordings_hold_their_schedule(tmp_path):
    settings = {"recordings": 2, "seconds": 25, "fps": 5, "overlap": True, "flashes": True}
    catalog = open_catalog(DataConfig(events=True, generate=settings), locate(tmp_path))
    assert catalog.classes == ("down", "flash", "green", "red", "right")
    cues = schedule(RecordingsConfig(**settings), 1)
    events = catalog.annotations["recording_001.mp4"].events
    assert [(start, end, catalog.classes[label]) for start, end, label in events] == cues
    assert any(one.end > other.start for one, other in combinations(cues, 2))
    frames = list(
        read_frames(
            tmp_path / str(catalog.root / "recording_001.mp4"), FrameConfig(short_side=None)
        )
    )
    assert np.array_equal(frames, [draw_frame(cues, n / 5) for n in range(125)])


def test_colour_does_not_show_in_grey_and_motion_does_not_show_in_colour():
    cues = [Cue(1, 2, "red"), Cue(3, 4, "right"), Cue(5, 5, "flash")]
    still, red, moved, flash, after = (draw_frame(cues, t) for t in (0, 1.5, 3.2, 5, 5.2))
    assert (still[8, 8].tolist(), red[8, 8].tolist()) == ([122] * 3, [230, 76, 76])
    assert np.abs((red.astype(float) - still) @ (0.299, 0.587, 0.114)).max() < 1
    assert np.flatnonzero(moved[8, :, 0] == 122).tolist() == list(range(6, 22))  # 30 px a second
    assert flash[40, :, 2].min() > 180 > after[40, :, 2].max()
