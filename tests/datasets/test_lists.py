"""CSV files and `path label` lists, as people save them."""

import os
import unicodedata
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from twostream.datasets import text as list_text
from twostream.errors import InputError

CLEAN = "path,label,split\nx/1.avi,run,train\nx/é 2.avi,sit down,train\ny/3.avi,run,test\n"
EXPECTED = {
    "x/1.avi": ("run", "train"),
    "x/é 2.avi": ("sit down", "train"),
    "y/3.avi": ("run", "test"),
}
KINETICS = "label,youtube_id,time_start,time_end,split\n"


@pytest.fixture
def clips(dataset):
    dataset.add(*EXPECTED, "x/unlisted.avi")
    return dataset


SAVED_AS = {
    "clean": CLEAN,
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "semicolons": "sep=;\n" + CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "capitals": CLEAN.replace("path,label,split", "Path,LABEL, Split ").replace("test", "Test"),
    "synonyms": CLEAN.replace("path,label,split", "File name,Class,Subset"),
    "backslashes": CLEAN.replace("/", "\\"),
    "dots": CLEAN.replace("x/", "./x/").replace("y/", "x/../y/"),
    "blank rows": CLEAN.replace("\n", "\n\n,,\n"),
    "a title": "My videos, 2024,\n\n" + CLEAN,
    "quotes": '"' + CLEAN.strip().replace(",", '", "').replace("\n", '"\n"') + '"',
    "more columns": "," + CLEAN.strip().replace("\n", ",notes,\n7,") + ',"two\nlines",',
    "twice": CLEAN * 2,
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_csv_reads_the_same_however_it_was_saved(clips, form):
    clips.write("a.csv", SAVED_AS[form])
    assert clips.labelled("a.csv") == clips.labelled(".") == EXPECTED


def test_accents_match_however_they_are_composed(dataset):
    composed, decomposed = "\u00e9", "e\u0301"
    dataset.add(f"{decomposed}.avi", "2.avi", "3.avi")
    dataset.write("a.csv", f"path,label\n{composed}.avi,a\n2.avi,{composed}\n3.avi,{decomposed}")
    assert dataset.labelled("a.csv") == {
        f"{decomposed}.avi": ("a", "train"),
        "2.avi": (composed, "train"),
        "3.avi": (composed, "train"),
    }


def test_absolute_paths_inside_the_root(clips):
    clips.write("a.csv", CLEAN.replace("x/", f"{clips.videos}/x/"))
    assert clips.labelled("a.csv") == EXPECTED


@pytest.mark.parametrize(
    "entry", ["../a.avi", "x/../../a.avi", "..\\a.avi", "/a.avi", "C:\\a.avi", "s3://b/a.avi"]
)
def test_an_entry_outside_the_root_is_refused(clips, entry):
    clips.write("a.csv", f"{CLEAN}{entry},run,train\n")
    with pytest.raises(InputError, match=r"leads outside data\.videos"):
        clips.load("a.csv")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.encode("cp1252"), "line 3: not UTF-8"),
        (CLEAN.encode("utf-16"), "line 1: not UTF-8"),
        (CLEAN.partition("\n")[2], "line 1: expected .* a header such as 'path,label'"),
        ("path,label\n", "lists no videos"),
        (CLEAN.replace("label", "kind"), "line 1: the header has no 'label' column"),
        (CLEAN.replace("split", "spilt"), "line 1: rename the column 'spilt' to 'split'"),
        (CLEAN.replace("split", "Label"), "line 1: the header has two 'label' columns"),
        (CLEAN.replace("test", "tset"), "line 4: the split is 'tset'"),
        (CLEAN.replace("test", ""), "line 4: the split is ''"),
        (CLEAN.replace("sit down", ""), "line 3: the label is empty"),
        (CLEAN.replace("sit down", "sit, down"), "line 3: more cells than the header's 3"),
        (CLEAN.replace("sit down", '"sit down'), "line 3: a quotation mark is not closed"),
        (CLEAN + "x/1.avi,run,test", "'x/1.avi' is listed under both 'train' and 'test'"),
        (CLEAN + "./x/1.avi,sit down,train", "under both 'run' and 'sit down'"),
        (CLEAN + "4.avi,runs,test", "'runs' of the test video '4.avi' .* did you mean 'run'"),
        (CLEAN + "4.avi,Run,train", "'Run' and 'run' differ only in case"),
        (CLEAN + "4.avi,jump,train", "class 'jump' has no training video"),
        (CLEAN.replace("train", "test"), "names no training videos"),
        (CLEAN.replace(".avi", ".mp4"), "None of the listed videos, such as 'x/1.mp4'"),
    ],
)
def test_mistakes_in_a_csv_are_named(clips, text, message):
    clips.write("a.csv", text)
    with pytest.raises(InputError, match=message):
        clips.load("a.csv")


def test_one_list_has_no_second_split(clips):
    clips.write("a.csv", CLEAN)
    with pytest.raises(InputError, match="only one split"):
        clips.load("a.csv", split=2)


def test_path_label_lists_with_spaces_and_numbered_splits(clips):
    clips.write("my_train_split_1_videos.txt", "x/1.avi 10\r\n\r\nx/é 2.avi\t2 \r\n")
    clips.write("my_val_split_1_videos.txt", "y/3.avi 10")
    clips.write("my_train_split_2_videos.txt", "y/3.avi 10\nx/é 2.avi 2\n")
    clips.write("my_train_split_1_rawframes.txt", "x/1 150 10\n")
    assert clips.load(".").classes == ("2", "10")
    assert clips.labelled(".") == {
        "x/1.avi": ("10", "train"),
        "x/é 2.avi": ("2", "train"),
        "y/3.avi": ("10", "validation"),
    }
    assert set(clips.labelled(".", split=2)) == {"y/3.avi", "x/é 2.avi"}
    with pytest.raises(InputError, match="no list for that split"):
        clips.load(".", split=3)


@pytest.mark.parametrize("line", ["x/1.avi", "x/1.avi 3 7", "x/1 150 3", "x/1.avi run train"])
def test_a_line_that_is_not_a_path_and_one_label(clips, line):
    clips.write("a.txt", f"y/3.avi 0\n{line}\n")
    with pytest.raises(InputError, match=r"a\.txt, line 2: expected a video's path"):
        clips.load("a.txt")


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["train.csv", "train_old.csv"], "two train lists"),
        (["a.csv", "b.csv"], "name the file itself"),
        (["a/train.csv", "b/train.csv"], "lists in both 'a' and 'b'"),
    ],
)
def test_an_ambiguous_folder_of_lists(clips, names, message):
    for name in names:
        clips.write(name, CLEAN)
    with pytest.raises(InputError, match=message):
        clips.load(".")


def test_kinetics_finds_clips_however_they_are_named_and_counts_the_missing(dataset):
    dataset.add("train/air drumming/-a_B_000017_000027.mp4", "cD.mkv", "val/eF_000000_000010.mp4")
    rows = "air drumming,-a_B,17,27,train\nyoga,cD,1,11,train\nyoga,gone,5,15,train\n"
    dataset.write("train.csv", KINETICS + rows)
    dataset.write("validate.csv", KINETICS + "yoga,eF,0.0,1.0E+01,val\n")
    assert dataset.labelled(".") == {
        "train/air drumming/-a_B_000017_000027.mp4": ("air drumming", "train"),
        "cD.mkv": ("yoga", "train"),
        "val/eF_000000_000010.mp4": ("yoga", "validation"),
    }
    catalog = dataset.load(".")
    assert (catalog.layout, catalog.missing) == ("Kinetics", ("gone_000005_000015.mp4",))
    dataset.write("validate.csv", KINETICS + "yoga,eF,0:00,10,val\n")
    with pytest.raises(InputError, match="line 2: time_start is '0:00'"):
        dataset.load(".")


def test_lists_past_a_limit_are_refused(clips):
    clips.write("a.csv", "\n" * (list_text.MAX_LIST_LINES + 1))
    with pytest.raises(InputError, match="limit of 5,000,000 lines"):
        clips.load("a.csv")
    clips.write("a.csv", CLEAN + "x" * 10_001)
    with pytest.raises(InputError, match="line 5: over the limit of 10,000 characters"):
        clips.load("a.csv")
    os.truncate(clips.lists / "a.csv", list_text.MAX_LIST_BYTES + 1)
    with pytest.raises(InputError, match="limit of 512 MiB"):
        clips.load("a.csv")


SOUND_LISTS = {
    "csv/a.csv": CLEAN,
    "kinetics/train.csv": KINETICS + "run,1,0,10,train\nsit,3,0,10,train\n",
    "plain/train.txt": "x/1.avi 0\ny/3.avi 1\n",
    "ucf/classInd.txt": "1 x\n2 y\n",
    "ucf/trainlist01.txt": "x/1.avi 1\ny/3.avi 2\n",
    "ucf/testlist01.txt": "x/é 2.avi\n",
    "hmdb/x_test_split1.txt": "1.avi 1\né 2.avi 2\n",
    "hmdb/y_test_split1.txt": "3.avi 1\n",
}
SCRAPS = st.one_of(
    st.sampled_from([*',;\t"\n\r\0/\\ .²', "..", "path", "test", "9" * 5000]).map(str.encode),
    st.text(max_size=4).map(str.encode),
    st.binary(max_size=2),
)


@settings(
    derandomize=True,
    deadline=None,
    max_examples=250,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    name=st.sampled_from(list(SOUND_LISTS)),
    edits=st.lists(st.tuples(st.integers(0, 90), st.integers(0, 9), SCRAPS), max_size=4),
)
def test_readers_give_a_sound_catalog_or_an_input_error(clips, name, edits):
    for sound_name, text in SOUND_LISTS.items():
        clips.write(sound_name, text)
    folder = name.partition("/")[0]
    assert len(clips.load(folder).classes) == 2
    content = bytearray(SOUND_LISTS[name].encode())
    for position, length, scrap in edits:
        content[position : position + length] = scrap
    clips.write(name, bytes(content))
    with suppress(InputError):
        ids = [video.id for video in clips.load(folder).videos]
        assert len(set(ids)) == len(ids)
        assert all((clips.videos / video).is_file() for video in ids)
