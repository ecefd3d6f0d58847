"""Datasets without lists."""

import os

import pytest

from twostream.datasets.catalog import load_catalog
from twostream.datasets.config import DataConfig
from twostream.errors import InputError


def test_any_name_is_kept_as_it_is(dataset):
    ids = ["<b>x/-a_(1)_[x]&y;#!+%20.avi", "=1+1/a.b.avi", "shaking hands/é 1.MP4", "<b>x/a.b.avi"]
    dataset.add(*ids)
    assert dataset.labelled() == {video: (video.split("/")[0], "train") for video in ids}
    catalog = dataset.load()
    assert (catalog.layout, catalog.classes) == ("class folders", ("<b>x", "=1+1", "shaking hands"))
    assert [video.id for video in catalog.videos] == sorted(ids)
    for video in catalog.videos:
        status = (dataset.videos / video.id).stat()
        assert (video.size, video.modified_ns) == (status.st_size, status.st_mtime_ns)


def test_clutter_is_ignored(dataset):
    dataset.add("a/1.avi", "b/1.avi", ".DS_Store", "a/._1.avi", "a/Thumbs.db", "README.md")
    dataset.add("a/README", "__MACOSX/a/1.avi", ".ipynb_checkpoints/x", "b/.trash/2.avi", "b/avi")
    assert list(dataset.labelled()) == ["a/1.avi", "b/1.avi"]


def test_numbered_classes_keep_their_numbers(dataset):
    dataset.add(*(f"{label}/1.avi" for label in range(12)))
    assert dataset.load().classes == tuple(map(str, range(12)))


def test_folders_named_for_parts_are_not_classes(dataset):
    dataset.add("train/a/1.avi", "train/b/1.avi", "val/a/2.avi", "Test/b/3.avi")
    assert dataset.labelled() == {
        "train/a/1.avi": ("a", "train"),
        "train/b/1.avi": ("b", "train"),
        "val/a/2.avi": ("a", "validation"),
        "Test/b/3.avi": ("b", "test"),
    }


@pytest.mark.parametrize(
    ("layout", "clip", "group"),
    [
        ("UCF50", "{0}/v_{0}_g{1:02d}_c{2:02d}.avi", "{0}/g03"),
        ("UCF11", "{0}/v_{0}_{1:02d}/v_{0}_{1:02d}_{2:02d}.mpg", "{0}/v_{0}_03"),
    ],
)
def test_ucf_layouts_split_by_group_or_leave_one_out(dataset, layout, clip, group):
    classes = ("biking", "diving")
    dataset.add(*(clip.format(c, g, n) for c in classes for g in range(1, 11) for n in (1, 2, 3)))
    dataset.add("biking/Annotation/v_biking_01_01.xgtf")
    catalog = dataset.load()
    assert catalog.layout == layout
    assert [len(videos) for videos in catalog.parts.values()] == [36, 12, 12]
    assert [len({v.group for v in videos}) for videos in catalog.parts.values()] == [12, 4, 4]
    left_out = dataset.load(test_group=3).test
    assert [video.id for video in left_out] == [
        clip.format(c, 3, n) for c in classes for n in (1, 2, 3)
    ]
    assert {video.group for video in left_out} == {group.format(c) for c in classes}
    with pytest.raises(InputError, match="test_group is 26, but no video"):
        dataset.load(test_group=26)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["notes.txt"], "holds no video files"),
        (["a/1.avi", "a/2.avi"], "one class, 'a'"),
        (["a/1.avi", "b/1.avi", "c/.DS_Store"], "class folder 'c' is empty"),
        (["train/a/1.avi", "train/b/1.avi", "train/c/README"], "class folder 'c' is empty"),
        (["a/1.avi", "b/1.avi", "2.avi"], "'2.avi' is in no class folder"),
        (["a/1.avi", os.fsdecode(b"b/\xe9.avi")], "is not UTF-8"),
    ],
)
def test_mistakes_are_named(dataset, files, message):
    dataset.add(*files)
    with pytest.raises(InputError, match=message):
        dataset.load()


def test_a_missing_folder_suggests_its_sibling(dataset):
    dataset.add("a/1.avi")
    with pytest.raises(InputError, match=r"data.videos names .*vidoes.*did you mean 'videos'\?"):
        load_catalog(DataConfig(videos=str(dataset.videos.with_name("vidoes"))), 0)
    with pytest.raises(
        InputError, match=r"data.splits names .*absent/a.csv', which does not exist"
    ):
        dataset.load("absent/a.csv")
    with pytest.raises(InputError, match="must be a folder"):
        load_catalog(DataConfig(videos=str(dataset.videos / "a/1.avi")), 0)
    with pytest.raises(InputError, match=r"Set data\.videos"):
        load_catalog(DataConfig(), 0)
