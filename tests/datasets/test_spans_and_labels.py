"""Samples that are stretches of a video, or have several labels."""

from collections import Counter

import pytest

from shared_data import DATA, needs_data
from twostream.errors import InputError

SPANS = {"1.avi@1.5-4": ("a", "train"), "1.avi@65-3725.25": ("b", "train"), "2.avi": ("a", "train")}


@pytest.mark.parametrize(
    "text",
    [
        "path,start,end,label\n1.avi,65,3725.25,b\n1.avi,1.5,4,a\n2.avi,,,a",
        "video_path,start_time,end_time,label\n1.avi,0:01.5,00:04,a\n1.avi,1:05,1:02:05.25,b\n2,,,a",
        "File;Start (s);Stop (s);Behavior\n1.avi;1,500;4;a\n1.avi;65;3725,25;b\n2.avi;;;a",
        "path;start;end;label\n1.avi;1,5;4;a\n1.avi;65;3.725,25;b\n2.avi;;;a",
        "path,onset_ms,offset_ms,label\n1.avi,1500,4000,a\n1.avi,65000,3725250,b\n2.avi,0,,a",
        "path,tStart,duration,label\n1.avi,1.5,2.5,a\n1.avi,65,3660.25,b\n2.avi,,,a",
        "path,from,to,start_frame,label\n1.avi,1.5s,4s,45,a\n1.avi,65,3725.25,9,b\n2.avi,,,,a",
        'path start end label\n1.avi 1.5 4 a\n1.avi 65 3725.25 b\n2.avi 0 "" a',
    ],
)
def test_spans_under_their_usual_names_and_forms(dataset, text):
    dataset.add("1.avi", "2.avi")
    dataset.write("a.csv", text)
    assert list(dataset.labelled("a.csv").items()) == list(SPANS.items())


@pytest.mark.parametrize(
    ("columns", "cells", "message"),
    [
        ("start_frame,end_frame", "1.5,9", "line 2: start_frame is '1.5', not a frame's number"),
        ("start,lastFrame", "1,9", "'lastFrame' has no partner in frames"),
        ("start_min,end_min", "1,9", "'start_min' is in no known unit"),
        ("start,note", "1,9", "'start' but no 'end' column"),
        ("segment,note", "1.5-9,x", "'segment' holds two times"),
        ("start,end", "5,2", "line 2: the end, 2 s, is before the start, 5 s"),
        ("start,end", ",2", "line 2: the start is empty"),
        ("start,end", "-1,2", "line 2: start is '-1', not seconds"),
        ("start,end", "0,00:00:01:12", "line 2: end is '00:00:01:12', not seconds"),
        ("start,end", '0,"1,250"', "line 2: end is '1,250', where ',' may mark thousands"),
        ("start,end", "30,90", "ends at 90, but the video lasts 3 seconds.*data.time_unit"),
    ],
)
def test_spans_that_are_not_plainly_seconds_are_refused(dataset, columns, cells, message):
    dataset.add_real("1.mp4", seconds=3)
    dataset.write("a.csv", f"path,{columns},label\n1.mp4,{cells},a\n")
    with pytest.raises(InputError, match=message):
        dataset.load("a.csv")


def test_a_point_among_whole_numbers_and_semicolons_may_mark_thousands(dataset):
    dataset.write("a.csv", "path;start;end;label\n1.avi;17;27;a\n1.avi;1.200;1.210;b\n")
    with pytest.raises(InputError, match=r"line 3: start is '1.200', where '.' may mark thousands"):
        dataset.load("a.csv")


def test_the_spans_of_a_recording_stay_together(dataset):
    dataset.add(*(f"{n}.avi" for n in range(10)))
    rows = (f"{n}.avi,{t}.5,{t + 1},{'abc'[t]},g{n}{t}\n" for n in range(10) for t in range(3))
    dataset.write("a.csv", "path,start,end,label,group\n" + "".join(rows))
    subsets = dataset.load("a.csv").subsets.values()
    assert [(len(each), len({s.video for s in each})) for each in subsets] == [
        (18, 6),
        (6, 2),
        (6, 2),
    ]


def test_kinetics_rows_are_spans_only_of_untrimmed_files(dataset):
    for name, seconds in {"long": 30, "cut": 10, "short": 6, "named_000005_000015": 10}.items():
        dataset.add_real(f"{name}.mp4", seconds)
    rows = "a,long,2,12\nb,long,15,25\na,cut,2,12\nb,short,40,50\nb,named,5,15\n"
    dataset.write("a.csv", "label,youtube_id,time_start,time_end\n" + rows)
    assert {(s.id, s.group) for s in dataset.load("a.csv").samples} == {
        ("long.mp4@2-12", "long"),
        ("long.mp4@15-25", "long"),
        ("cut.mp4", "a/cut"),
        ("short.mp4", "b/short"),
        ("named_000005_000015.mp4", "b/named"),
    }


@needs_data
def test_real_timed_events(dataset):
    root = DATA / "room-events"
    catalog = dataset.load(root / "events.csv", videos=str(root / "videos"))
    assert (len(catalog.train) + len(catalog.validation), len(catalog.test)) == (123, 93)
    assert (len(catalog.files), len(catalog.classes), catalog.leaked_groups()) == (16, 9, set())


@pytest.mark.parametrize(
    "text",
    [
        "path,label\n1.avi,3;7\n2.avi,7; 3;\n3.avi,7|3\n4.avi,3\n5.avi,7",
        'path,labels\n1.avi,"3,7"\n2.avi,"[\'7\', \'3\']"\n3.avi,"[3, 7]"\n4.avi,3\n5.avi,7',
        "1.avi 3 7\n2.avi 7 3\n3.avi 3 7 3\n4.avi 3\n5.avi 7",
        "1.avi 3\n1.avi 7\n2.avi 7\n2.avi 3\n3.avi 3\n3.avi 7\n4.avi 3\n5.avi 7",
    ],
)
def test_several_labels(dataset, text):
    dataset.add(*(f"{n}.avi" for n in range(1, 6)))
    dataset.write("a.csv", text)
    assert [label for label, _ in dataset.labelled("a.csv").values()] == [*["3+7"] * 3, "3", "7"]
    assert dataset.load("a.csv").multi_label


def test_a_few_videos_under_two_labels_are_a_mistake_unless_the_setting_allows_them(dataset):
    dataset.add(*(f"{n}.avi" for n in range(40)))
    rows = "".join(f"{n}.avi {n % 2}\n" for n in range(40))
    dataset.write("a.txt", rows)
    assert not dataset.load("a.txt").multi_label
    assert dataset.load("a.txt", multi_label=True).multi_label
    dataset.write("a.txt", rows + "0.avi 1\n2.avi 1\n4.avi 1\n")
    with pytest.raises(InputError, match=r"'0.avi' is listed under both .*data.multi_label=true"):
        dataset.load("a.txt")
    assert dataset.labelled("a.txt", multi_label=True)["0.avi"] == ("0+1", "train")


def test_separators_in_class_names(dataset):
    dataset.add("1.avi", "2.avi")
    dataset.write("a.csv", 'path,label\n1.avi,"sit, then rise"\n2.avi,a;b\n')
    assert dataset.load("a.csv").classes == ("a", "b", "sit, then rise")
    assert dataset.load("a.csv", multi_label=False).classes == ("a;b", "sit, then rise")


def test_numbers_that_may_not_be_labels(dataset):
    dataset.add("1.avi", "2.avi")
    dataset.write("a.txt", "1.avi 2 5 0\n2.avi 3 9 1\n")
    with pytest.raises(InputError, match="line 1: the three numbers may be labels, or a start"):
        dataset.load("a.txt")
    dataset.write("a.txt", "1 150 0\n2 97 1\n")
    with pytest.raises(InputError, match="line 1: the first number may be a label or a count"):
        dataset.load("a.txt")


@pytest.mark.parametrize("split_seed", range(5))
def test_several_labels_are_split_in_proportion(dataset, split_seed):
    rows = [(f"{n}.avi", f"{'rg'[n % 2]};{'udl'[n % 3]}") for n in range(120)]
    dataset.add(*(video for video, _ in rows))
    dataset.write("a.csv", "path,label\n" + "\n".join(map(",".join, rows)))
    catalog = dataset.load("a.csv", split_seed=split_seed)
    tested = Counter(catalog.classes[label] for sample in catalog.test for label in sample.labels)
    assert tested == {"r": 12, "g": 12, "u": 8, "d": 8, "l": 8}
