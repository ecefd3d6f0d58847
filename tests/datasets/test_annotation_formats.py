"""The files that annotation programs and spreadsheets save."""

import io
import json
import math
import random
import subprocess
import sys
from contextlib import suppress
from datetime import time
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from openpyxl import Workbook

from annotation_files import FPS, FRAMES, WRITERS, in_seconds, saved, workbook
from shared_data import DATA, needs_data
from twostream.errors import InputError
from video_files import encode, greys

VIDEOS = ("m 1.mp4", "m2.mp4", "test3.mp4")
REAL = DATA / "annotations"


def random_events(seed):
    """The two classes may overlap, but no two events of one class touch."""
    chance = random.Random(seed)
    events = {video: [] for video in VIDEOS}
    for own in events.values():
        for label in ("groom", "rear"):
            cuts = sorted(chance.sample(range(FRAMES + 1), 2 * chance.randint(1, 4)))
            own += [(start, end, label) for start, end in zip(cuts[::2], cuts[1::2], strict=True)]
    return events


@pytest.fixture
def mice(dataset):
    for video in VIDEOS:
        dataset.add_real(video, FRAMES // FPS, FPS)
    return dataset


def write_all(dataset, folder, files):
    for name, content in files.items():
        dataset.write(f"{folder}/{name}", content)
    return folder


def test_every_format_gives_the_samples_of_a_plain_csv(mice):
    for seed in range(4):
        events = random_events(seed)
        expected = {v: sorted(e[1:] for e in in_seconds(events) if e[0] == v) for v in VIDEOS}
        for write in WRITERS:
            folder = write_all(mice, write.__name__, write(events))
            assert mice.events(folder) == expected, (folder, seed)
            for events_wanted in (False, True):
                found, plain = (mice.load(each, events=events_wanted) for each in (folder, "plain"))
                assert found.subsets == plain.subsets, (folder, seed)


SCRAPS = [b"", b",", b"\t", b'"', b"\n", b"-", b"9" * 400, b"1e999", b"NaN", b"null", b"[", b"{}"]
SCRAPS += [b"\\ud800", b"\xff", b"\0", b";", b"../", b"NA", b"STOP", b"0", b"7", b":", b"<", b"$"]


def mangled(content, chance):
    if content.startswith(b"PK") and chance.random() < 0.8:
        with ZipFile(io.BytesIO(content)) as archive:
            parts = {name: archive.read(name) for name in archive.namelist()}
        name = chance.choice([name for name in parts if "sheet" in name or "workbook" in name])
        return zipped(parts | {name: mangled(parts[name], chance)})
    edited = bytearray(content)
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(min(len(edited), chance.choice([200, 10**6])) + 1)
        edited[at : at + chance.choice([0, 1, 1, 3, 20, 10**6])] = chance.choice(SCRAPS)
    return bytes(edited)


def zipped(parts):
    with ZipFile(content := io.BytesIO(), "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for name, part in parts.items():
            archive.writestr(name, part)
    return content.getvalue()


def test_mangled_files_give_sound_events_or_an_input_error(mice):
    chance, accepted = random.Random(0), 0
    for write in WRITERS:
        files = write(random_events(0))
        folder, name = write_all(mice, write.__name__, files), next(iter(files))
        for _ in range(25):
            mice.write(f"{folder}/{name}", mangled(files[name], chance))
            with suppress(InputError):
                mice.check(folder, events=chance.random() < 0.5)
                for own in mice.events(folder).values():
                    assert all(0 <= a <= b and (b <= 70 or b == math.inf) for a, b, _ in own)
                    accepted += 1
    assert accepted


@needs_data
def test_real_boris_aggregated(dataset):
    dataset.add_real("video_test_25fps_180s.mp4", 180, fps=1)
    dataset.add_real("video_test_25fps_360s.mp4", 360, fps=1)
    states = [(227.765, 253.49), (255.34, 261.14), (266.165, 276.69), (280.965, 294.215)]
    states += [(286.215, 292.065), (303.79, 307.765), (317.39, 320.365)]
    points = [299.715, 301.34, 303.24, 314.49, 316.065]
    second = [(a, b, "s") for a, b in states] + [(t, t, "p") for t in points]
    assert dataset.events(REAL / "boris-aggregated.tsv") == {
        "video_test_25fps_180s.mp4": [(1.8, 8.125, "s"), (10.25, 23.35, "s"), (26.775, 31.475, "s")]
        + [(t, t, "p") for t in (32.825, 34.15, 34.925)],
        "video_test_25fps_360s.mp4": sorted(
            (round(a - 180, 6), round(b - 180, 6), label) for a, b, label in second
        ),
    }


@needs_data
@pytest.mark.parametrize("name", ["boris-tabular.csv", "boris-tabular.xlsx"])
def test_real_boris_tabular(dataset, name):
    dataset.add("video_test_25fps_360s.mp4")
    spans = [(3.3, 7.75), (9.9, 16.2), (18.35, 24.475), (38.425, 46.1)]
    assert dataset.events(REAL / name) == {"video_test_25fps_360s.mp4": [(*s, "s") for s in spans]}


@needs_data
def test_real_label_studio(dataset):
    dataset.add("opossum_snow_short.mp4")
    assert dataset.events(REAL / "label-studio.json") == {
        "opossum_snow_short.mp4": [(0, 0.4, "Car"), (0.16, 0.6, "croquet_ball")]
    }


@needs_data
def test_real_activitynet(dataset):
    dataset.add("v_bYUmtLBL7W4.mkv", "hDPLy21Yyuk.mp4")
    spans = [(11.553655, 57.068055), (68.62171, 126.039875), (135.492866, 201.31369)]
    assert dataset.events(REAL / "activitynet-truth.json") == {
        "hDPLy21Yyuk.mp4": [(21.39248, 76.161, "Cleaning shoes")],
        "v_bYUmtLBL7W4.mkv": [(*span, "Wakeboarding") for span in spans],
    }
    with pytest.raises(InputError, match="holds a detector's results"):
        dataset.events(REAL / "activitynet-results.json")


TABULAR = "Observation id,o\nTime,Media file path,Subject,Behavior,Status\n"
AGGREGATED = "Observation id,Media file,Total length,Behavior,Behavior type,Start (s),Stop (s)\n"


def test_boris_subjects_points_and_an_event_that_runs_into_the_next_file(mice):
    rows = ["1,m2.mp4,x,a,START", "1,m2.mp4,y,a,START", "2,m2.mp4,x,a,STOP", "2,m2.mp4,y,a,STOP"]
    rows += ["3,m2.mp4,x,p,POINT", "65,m2.mp4,x,b,START", "74,test3.mp4,x,b,STOP"]
    players = "o\nPlayer #1,m2.mp4\nPlayer #1,test3.mp4\nPlayer #1,m 1.mp4\n"
    mice.write("a.csv", TABULAR.replace("o\n", players, 1) + "\n".join(rows))
    assert mice.events("a.csv") == {
        "m 1.mp4": [],
        "m2.mp4": [(1, 2, "a"), (3, 3, "p"), (65, 70, "b")],
        "test3.mp4": [(0, 4, "b")],
    }
    assert list(mice.labelled("a.csv")) == ["m2.mp4@1-2", "m2.mp4@65-70", "test3.mp4@0-4"]
    assert any("Point events" in note for note in mice.load("a.csv").notes)


@pytest.mark.parametrize(
    "rows",
    [
        "o,m2.mp4,100,a,STATE,35,80",  # The first file has no events, so it is not named.
        "o,gone.mp4,100,a,STATE,1,2\no,m2.mp4,100,a,STATE,35,80",
    ],
)
def test_boris_total_length_stands_for_a_file_that_is_not_there(mice, rows):
    mice.write("a.csv", AGGREGATED + rows + "\no,m2.mp4,100,a,STATE,90,91")
    assert mice.events("a.csv") == {"m2.mp4": [(5, 50, "a"), (60, 61, "a")]}


def test_boris_times_with_three_decimals_after_a_comma(mice):
    mice.write("a.tsv", AGGREGATED.replace(",", "\t") + "o\tm2.mp4\t70,000\ta\tSTATE\t1,250\t2,500")
    assert mice.events("a.tsv") == {"m2.mp4": [(1.25, 2.5, "a")]}


def task(start=1, end=2, **more):
    result = {"value": {"ranges": [{"start": start, "end": end}], "timelinelabels": ["a"]}}
    return {"data": {"video": "m2.mp4"}, "annotations": [{"result": [result]}], **more}


def segments(*segment, **more):
    return {"annotations": [{"segment": segment, "label": "a"}], **more}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TABULAR + "1,m2.mp4,x,a,START\n2,m2.mp4,y,a,STOP", "line 4: the STOP of 'a' has no START"),
        (TABULAR + "1,m2.mp4,x,a,START", "line 3: the START of 'a' has no STOP"),
        (TABULAR + "1,m2.mp4,x,a,START\n2,m2.mp4,x,a,START", "line 3: the START .* no STOP"),
        (TABULAR + "1,NA,x,a,POINT", "line 3: it names no media file"),
        (TABULAR + "1,gone.mp4,x,a,POINT\n9,m2.mp4,x,a,POINT", "need the length of 'gone.mp4'"),
        (AGGREGATED + "o,m2.mp4,70,a,STATE,1,NA", "line 2: the START of 'a' has no STOP"),
        (AGGREGATED + "o,m2.mp4,70,a,STATE,3,2", "line 2: the end, 2 s, is before the start"),
        (AGGREGATED + "o,m2.mp4,100,a,STATE,40,41", "line 2: .*'m2.mp4' starts is not known"),
        ({"m2": segments(3, 2)}, "video 'm2', event 1: the end, 2 s, is before"),
        ({"m2": segments(-3, 2)}, "event 1: the event starts at -3 s"),
        ({"m2": segments(71, 72)}, "event 1: the event starts at 71 s"),
        ({"m2": segments(1, "soon")}, "video 'm2', at annotations.0.segment.1: .* number"),
        ({"m2": segments(1, 2, subset="spare")}, "the subset is 'spare'"),
        ("start,end,label\n1,2,a\n3,4,A", "'A' and 'a' differ only in case"),
        ([task(project=7)], "task 1: .* set data.annotation_fps"),
        ([task(5, 4)], "task 1, result 1: the end, frame 4, is before"),
        (",background,a\n0,1,0\n2,1,0", "line 3: expected frame 1, not '2'"),
        ("background,a\n1,0\n0,0.7", "line 3: a is '0.7', not 1, 0 or -1"),
        ("background,a\n" + "0,1\n" * 700, "the table ends at 87.5 s"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_faults_are_named_with_their_place(mice, content, message):
    mice.write("m2.txt", content if isinstance(content, str) else json.dumps(content))
    with pytest.raises(InputError, match=message):
        mice.events("m2.txt")


def test_thumos_trains_on_validation_and_activitynet_hides_its_test_labels(mice):
    videos = {"m2": segments(1, 2, subset="Validation"), "test3": segments(1, 2, subset="Test")}
    mice.write("a.json", json.dumps({"database": videos}))
    assert mice.load("a.json", events=True).assignment() == {"m2.mp4": "train", "test3.mp4": "test"}
    videos["test3"] = {"subset": "testing", "annotations": []}
    mice.write("a.json", json.dumps({"database": videos}))
    assert list(mice.events("a.json")) == ["m2.mp4"]


def test_label_studio_tells_a_skipped_task_from_one_without_events(mice):
    empty = {
        "data": {"video": "/data/local-files/?d=lab/m%201.mp4"},
        "annotations": [{"result": []}],
    }
    skipped = {"data": {"video": "test3.mp4"}, "annotations": [{"result": [], "was_cancelled": 1}]}
    mice.write("a.json", json.dumps([task(11, 30), empty, skipped]))
    assert mice.events("a.json", annotation_fps=20) == {"m 1.mp4": [], "m2.mp4": [(0.5, 1.5, "a")]}


def test_deepethogram_in_its_own_project_with_unlabelled_frames(mice):
    marks = ["1,0,0"] * 8 + ["0,1,-1"] * 8 + ["-1,-1,-1"] * 8 + ["0,0,1"] * 8
    mice.write("m2/m2_labels.csv", "\n".join(["background,a,b", *marks]))
    mice.write("m2/m2_predictions.csv", "background,a,b\n0,1,1")
    mice.write("test3/test3_labels.csv", "background,a,b\n-1,-1,-1")
    catalog = mice.load(".", events=True, test_fraction=0)
    assert catalog.annotations == {
        "m2.mp4": (
            ((1, 2, 0), (3, 4, 1)),
            ((1, 3, 1), (2, 3, 0), (4, math.inf, 0), (4, math.inf, 1)),
        )
    }


@pytest.mark.parametrize(
    ("table", "settings", "expected"),
    [
        ("start_frame,end_frame\n0,1\n4,5", {}, [(0, 0.08), (1, 1.54)]),
        ("first frame,last frame\n0,2\n2,5", {}, [(0, 0.08), (0.08, 1.5)]),  # Ends are next starts.
        ("start,end\n0,1\n4,5", {"time_unit": "frames"}, [(0, 0.08), (1, 1.54)]),
        ("start,end\n0,4", {"time_unit": "frames", "annotation_fps": 10}, [(0, 0.5)]),
        ("start,end\n100,1400", {"time_unit": "milliseconds"}, [(0.1, 1.4)]),
        ("Time (s),note\n0.5,x", {}, [(0.5, 0.5)]),
    ],
)
def test_units_in_a_table_for_the_only_video(dataset, table, settings, expected):
    stamps = [700, 740, 780, 820, 1700, 2200]
    encode(dataset.videos / "1.mp4", greys(range(6)), milliseconds=stamps)
    dataset.write("a.csv", "label," + table.replace("\n", "\na,"))
    assert dataset.events("a.csv", **settings) == {"1.mp4": [(*span, "a") for span in expected]}


@pytest.mark.parametrize(("fps", "expected"), [(None, (0.08, 0.2, "a")), (10, (0.2, 0.5, "a"))])
def test_frames_of_a_folder_of_pictures(dataset, fps, expected):
    dataset.add(*(f"mouse/{n}.jpg" for n in range(5)))
    dataset.write("a.csv", "path,start_frame,end_frame,label\nmouse,2,5,a")
    assert dataset.events("a.csv", fps=fps) == {"mouse": [expected]}


def test_frame_times_are_remembered_so_that_no_decoder_is_loaded(mice):
    mice.write("a.csv", "path,start_frame,end_frame,label\nm2,8,15,a\ntest3,0,3,a")
    mice.load("a.csv", events=True)
    script = f"""
import sys
from twostream.datasets.catalog import DataConfig, open_catalog
from twostream.storage import locate
config = DataConfig(**{mice.config("a.csv", events=True).changed()!r})
catalog = open_catalog(config, locate({str(mice.output)!r}))
print(catalog.annotations["m2.mp4"].events[0][:2], "av" in sys.modules)
"""
    assert (
        subprocess.check_output([sys.executable, "-c", script], text=True) == "(1.0, 2.0) False\n"
    )


def test_excels_time_cells_are_read_as_they_are_shown(mice):
    book = Workbook()
    book.active.append(["video", "start", "end", "label"])
    book.active.append(["m2", time(0, 0, 2, 500_000), time(1, 5), "a"])
    book.active["B2"].number_format, book.active["C2"].number_format = "mm:ss.0", "h:mm"
    mice.write("a.xlsx", saved(book))
    assert mice.events("a.xlsx") == {"m2.mp4": [(2.5, 65, "a")]}
    book.active["C2"] = time(0, 1, 5)
    mice.write("a.xlsx", saved(book))
    with pytest.raises(InputError, match="line 2: end is '0:01 and 5 s that its format hides'"):
        mice.events("a.xlsx")


def test_sheets_and_folders_may_be_named_for_videos_or_subsets(mice):
    times, paths = [("start", "end", "label")], [("path", "label")]
    mice.write("a.xlsx", workbook(m2=[*times, (1, 2, "a")], test3=times))
    assert mice.events("a.xlsx") == {"m2.mp4": [(1, 2, "a")], "test3.mp4": []}
    book = workbook(train=[*paths, ("m2", "a"), ("m 1", "b")], test=[*paths, ("test3", "a")])
    mice.write("a.xlsx", book)
    expected = {"m 1.mp4": "train", "m2.mp4": "train", "test3.mp4": "test"}
    assert {video: subset for video, (_, subset) in mice.labelled("a.xlsx").items()} == expected
    (mice.lists / "a.xlsx").unlink()
    for video, subset in expected.items():
        mice.write(f"{subset}/{video}.csv", "start,end,label\n1,2,a")
    assert mice.load(".", events=True, validation_fraction=0).assignment() == expected


def with_sheet(rows):
    with ZipFile(io.BytesIO(workbook(a=[["x"]]))) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    sheet = "xl/worksheets/sheet1.xml"
    return zipped(parts | {sheet: parts[sheet].replace(b"</sheetData>", rows + b"</sheetData>")})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: with_sheet(b" " * 2**21), "unpacked, is over the limit"),
        (lambda: with_sheet(b"<row/>" * 1001), "limit of 1,000 rows"),
        (lambda: with_sheet(b'<row r="999999999"/>'), "limit of 1,000 rows"),
        (lambda: with_sheet(b"<a>" * 50_000 + b"</a>" * 50_000), "nested too deeply"),
        (lambda: with_sheet(b"<a/>" * 50_000), "limit of 30,000 cells or XML tags"),
        (lambda: with_sheet(b'<row><c r="XFD2"/></row>' * 2), "limit of 30,000 cells"),
        (lambda: workbook(a=[["x" * 6000] * 2]), "line 1: over the limit of 10,000 characters"),
        (lambda: '{"a":' + "[" * 100_000, "nested too deeply"),
        (lambda: '[{"a":1},' + "{}," * 5_000_000, "limit of 5,000,000 records"),
        (lambda: json.dumps([{str(n): 1} for n in range(8000)]), "limit of 50,000,000 cells"),
        (lambda: "path,label" + "," * 9000 + "\n" * 6000, "limit of 50,000,000 cells"),
        (lambda: json.dumps({"x" * 10_001: segments(1, 2)}), "limit of 10,000 characters"),
    ],
)
def test_the_limits_hold_for_json_and_unpacked_spreadsheets(dataset, monkeypatch, content, message):
    for limit, value in {"MAX_LIST_BYTES": 2**20, "MAX_ROWS": 1000, "MAX_CELLS": 30_000}.items():
        monkeypatch.setattr(f"twostream.datasets.spreadsheet.{limit}", value)
    dataset.write("a.txt", content())
    with pytest.raises(InputError, match=message):
        dataset.events("a.txt")
