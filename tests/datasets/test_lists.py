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
    "Windows-1252": CLEAN.encode("cp1252"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "no header": CLEAN.partition("\n")[2],
    "an unknown header": CLEAN.replace("path,label,split", "Datei,Klasse,Teil"),
    "other names": CLEAN.replace("path,label,split", "video_name,tag,usage"),
    "an id beside the file": "id," + CLEAN.replace("path", "clip").strip().replace("\n", "\n7,"),
    "no extensions": CLEAN.replace(".avi", ""),
    "names alone": CLEAN.replace("x/", "").replace("y/", ""),
    "leading slashes": CLEAN.replace("x/", "/x/").replace("y/", "/y/"),
    "another root": CLEAN.replace("x/", "D:\\data\\x\\").replace("y/", "/data/upload/1/"),
    "relative to the list": CLEAN.replace("x/", "../videos/x/"),
    "a no-break space": CLEAN.replace("sit down", "sit\xa0down"),
    "twice": CLEAN * 2,
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_csv_reads_the_same_however_it_was_saved(clips, form):
    clips.write("a.csv", SAVED_AS[form])
    assert clips.labelled("a.csv") == clips.labelled(".") == EXPECTED


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", '[{"id": "1", "template": "caf\\u00e9"}, {"id": 3, "template": "run"}]'),
        ("a.json", '{"x/1.avi": "café", "y/3.avi": "run"}'),
        ("a.jsonl", '{"file_name": "1.avi", "label": "café"}\n{"file_name": "3", "label": "run"}'),
        ("a.txt", "video label\nx/1 café\ny/3 run\n"),
        ("a.csv", "path,label\nx/1.avi,café\ny/3.avi,run\n".encode("cp1252")),
    ],
)
def test_other_kinds_of_list(clips, name, text):
    clips.write(name, text)
    expected = {"x/1.avi": ("café", "train"), "y/3.avi": ("run", "train")}
    assert clips.labelled(name) == clips.labelled(".") == expected


@pytest.mark.parametrize("form", ["{}.csv", "{}/metadata.csv", "../lists/{}.csv"])
def test_each_list_names_files_in_the_folder_of_its_subset(dataset, form):
    expected = {}
    for subset, labels in (("train", "ab"), ("test", "ba")):
        dataset.add(f"{subset}/0.mp4", f"{subset}/1.mp4")
        rows = "file_name,label\n0.mp4,{}\n1.mp4,{}\n".format(*labels)
        dataset.add(form.format(subset), content=rows.encode())
        expected |= {f"{subset}/{n}.mp4": (label, subset) for n, label in enumerate(labels)}
    if "lists" in form:
        assert dataset.labelled(".") == expected
    else:
        assert dataset.labelled() == dataset.labelled("../videos") == expected


def test_a_missing_video_is_never_replaced_by_its_namesake(dataset):
    dataset.add("a/1.avi", "a/2.avi", "b/1.avi", "a/3.avi", "test/4.avi")
    dataset.write(
        "train.csv", "path,label\na/1.avi,a\na/2.avi,a\nb/1.avi,b\nb/2.avi,b\nb/3.avi,b\n4.avi,a"
    )
    dataset.write("test.csv", "path,label\n4.avi,b\n")
    assert dataset.load(".").missing == ("4.avi", "b/2.avi", "b/3.avi")


def test_a_name_that_fits_two_files_is_settled_by_its_class_or_refused(dataset):
    dataset.add("a/1.avi", "b/1.avi")
    dataset.write("a.csv", "path,label\n1.avi,a\n1.avi,b\n")
    assert dataset.labelled("a.csv") == {"a/1.avi": ("a", "train"), "b/1.avi": ("b", "train")}
    dataset.write("a.csv", "path,label\n1.avi,run\n")
    with pytest.raises(InputError, match=r"'1.avi', which could be 'a/1.avi' or 'b/1.avi'"):
        dataset.load("a.csv")


@pytest.mark.parametrize(
    "test", ["youtube_id,time_start,time_end\nt,0,10\n", "path,label\nt.avi,\n", "t.avi\n"]
)
def test_a_test_list_without_labels_is_skipped(dataset, test):
    dataset.add("t.avi", *(f"{n}.avi" for n in range(10)))
    dataset.write("train.txt", "".join(f"{n}.avi {n % 2}\n" for n in range(10)))
    dataset.write("test.csv", test)
    catalog = dataset.load(".")
    assert [len(samples) for samples in catalog.subsets.values()] == [6, 2, 2]
    assert "t.avi" not in {file.id for file in catalog.files}
    assert "The test list has no labels, so it is skipped." in catalog.notes


def test_lists_of_paths_alone_take_their_classes_from_the_folders(clips):
    clips.write("train.txt", "x/1.avi\ny/3.avi\n")
    clips.write("test.txt", "x/é 2.avi\n")
    assert clips.labelled(".") == {
        "x/1.avi": ("x", "train"),
        "y/3.avi": ("y", "train"),
        "x/é 2.avi": ("x", "test"),
    }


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
        (b"PK\x03\x04\x14\0\0\0\x08\0\x81\x8d\x90", "is damaged, or is no .xlsx workbook"),
        ("x/1.avi,1,2,run\ny/3.avi,1,2,sit", "4 columns and no known header"),
        (CLEAN.replace("label,split", "action,category"), "two 'label' columns"),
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


@pytest.mark.parametrize("line", ["x/1.avi", "x/1.avi 0.5 2 run", "x/1.avi run train"])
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
    dataset.write("validate.csv", KINETICS + "yoga,eF,soon,10,val\n")
    with pytest.raises(InputError, match="line 2: time_start is 'soon'"):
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
    "json/a.json": '[{"id": "1", "label": "run"}, {"id": "3", "label": ["sit"]}]',
    "bare/a.csv": "1;run\n3;sit\n",
    "spans/a.csv": "path,start,end,label\nx/1.avi,0:01,2.5,run\ny/3.avi,1,,sit\n",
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
        samples = clips.load(folder).samples
        assert len({sample.id for sample in samples}) == len(samples)
        assert all(s.labels and (clips.videos / s.video).is_file() for s in samples)
