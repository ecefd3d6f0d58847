"""Datasets without lists."""

import os

import pytest

from twostream.datasets.catalog import open_catalog
from twostream.datasets.config import DataConfig
from twostream.datasets.files import videos_under
from twostream.errors import InputError
from twostream.storage import locate


def test_any_name_is_kept_as_it_is(dataset):
    ids = ["<b>x/-a_(1)_[x]&y;#!+%20.avi", "=1+1/a.b.avi", "shaking hands/é 1.MP4", "<b>x/a.b.avi"]
    dataset.add(*ids)
    assert dataset.labelled() == {video: (video.split("/")[0], "train") for video in ids}
    catalog = dataset.load()
    assert (catalog.layout, catalog.classes) == ("class folders", ("<b>x", "=1+1", "shaking hands"))
    assert [video.id for video in catalog.samples] == sorted(ids)
    for video in catalog.files:
        status = (dataset.videos / video.id).stat()
        assert (video.size, video.modified_ns) == (status.st_size, status.st_mtime_ns)


def test_clutter_is_ignored(dataset):
    dataset.add("a/1.avi", "b/1.avi", ".DS_Store", "a/._1.avi", "a/Thumbs.db", "README.md")
    dataset.add("a/README", "__MACOSX/a/1.avi", ".ipynb_checkpoints/x", "b/.trash/2.avi", "b/avi")
    assert list(dataset.labelled()) == ["a/1.avi", "b/1.avi"]
    assert dataset.load().notes == (
        "Files without a video's extension, left out unless listed: 1 ('b/avi').",
    )


def test_numbered_classes_keep_their_numbers(dataset):
    dataset.add(*(f"{label}/1.avi" for label in range(12)))
    assert dataset.load().classes == tuple(map(str, range(12)))


def test_folders_named_for_subsets_are_not_classes(dataset):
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
    assert [len(videos) for videos in catalog.subsets.values()] == [36, 12, 12]
    assert [len({v.group for v in videos}) for videos in catalog.subsets.values()] == [12, 4, 4]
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
        (["train/a/1.avi", "train/b/1.avi", "prueba/a/2.avi"], "'prueba', which names no subset"),
        (["train/a/1.avi", "test/a/1.avi", "more/c/2.avi"], "'more', which names no subset"),
        (["a/train/1.avi", "a/test/1.avi", "b/1.avi"], "'b/1.avi' is in none of these"),
        (["train_set/1.avi", "test_set/1.avi"], "is in no class folder"),
    ],
)
def test_mistakes_are_named(dataset, files, message):
    dataset.add(*files)
    with pytest.raises(InputError, match=message):
        dataset.load()


def test_a_missing_folder_suggests_its_sibling(dataset):
    dataset.add("a/1.avi")
    with pytest.raises(InputError, match=r"data.videos names .*vidoes.*did you mean 'videos'\?"):
        dataset.load(videos=str(dataset.videos.with_name("vidoes")))
    with pytest.raises(
        InputError, match=r"data.splits names .*absent/a.csv', which does not exist"
    ):
        dataset.load("absent/a.csv")
    with pytest.raises(InputError, match="must be a folder"):
        dataset.load(videos=str(dataset.videos / "a/1.avi"))
    with pytest.raises(InputError, match=r"Set data\.videos"):
        open_catalog(DataConfig(), dataset.output)


@pytest.mark.parametrize(
    "names",
    [
        ("train", "val", "test"),
        ("Training Data", "valid_set", "TestVideos"),
        ("train2017", "eval", "test2017"),
        ("trainset", "dev", "holdout"),
        ("ucf_train", "ucf_val", "ucf_test"),
    ],
)
@pytest.mark.parametrize("form", ["{name}/{label}/1.avi", "{label}/{name}/1.avi"])
def test_subsets_lie_above_or_inside_the_classes_under_any_usual_name(dataset, names, form):
    expected = {
        form.format(name=name, label=label): (label, subset)
        for name, subset in zip(names, ("train", "validation", "test"), strict=True)
        for label in "ab"
    }
    dataset.add(*expected)
    assert dataset.labelled() == expected


@pytest.mark.parametrize(
    "classes", [("train", "car"), ("test_1", "test_2"), ("dog training", "driving test")]
)
def test_a_class_may_be_named_like_a_subset(dataset, classes):
    dataset.add(*(f"{label}/1.avi" for label in classes))
    assert set(dataset.load().classes) == set(classes)


def test_an_unlabelled_test_folder_is_left_out_with_a_note(dataset):
    dataset.add("train/a/1.avi", "train/b/1.avi", "test/1.avi", "annotations/about.txt")
    assert list(dataset.labelled()) == ["train/a/1.avi", "train/b/1.avi"]
    assert "'test/1.avi'" in dataset.load().notes[0]


def test_raw_streams_are_videos_and_any_file_can_be_listed(dataset):
    ids = ["a/pi.h264", "a/cam.H265", "b/lab.mj2", "b/recorder.dav"]
    dataset.add(*ids, "b/camera.bin")
    assert sorted(dataset.labelled()) == sorted(ids)
    assert "'b/camera.bin'" in dataset.load().notes[0]
    dataset.write("a.txt", "a/pi.h264 a\nb/camera.bin b\n")
    assert list(dataset.labelled("a.txt")) == ["a/pi.h264", "b/camera.bin"]
    assert set(dataset.load("a.txt").present) == {*ids, "b/camera.bin"}


def test_links_that_lead_nowhere_are_missing(dataset):
    dataset.add("a/1.avi", "b/1.avi")
    (dataset.videos / "a/2.avi").symlink_to("gone")
    assert dataset.load().missing == ("a/2.avi",)


def test_a_folder_that_cannot_be_read_is_named(dataset, forbid):
    dataset.add("a/1.avi", "b/1.avi", "b/private/1.avi", "c/1.avi")
    forbid(dataset.videos / "b/private")
    assert list(dataset.load().unreadable) == ["b/private"]
    forbid(dataset.videos / "c")
    with pytest.raises(InputError, match="videos/c: It cannot be read"):
        dataset.load()


def test_two_unicode_forms_of_a_name_are_one_class(dataset):
    dataset.add("caf\u00e9/1.avi", "cafe\u0301/2.avi", "wave/1.avi")
    catalog = dataset.load()
    assert (catalog.classes, len(catalog.samples)) == (("caf\u00e9", "wave"), 3)


def test_folders_of_numbered_frames_are_videos(dataset):
    dataset.add(*(f"{clip}/{n}.jpg" for clip in ("a/x", "b/y", "c/thumbnails") for n in (1, 2, 10)))
    dataset.add("c/1.avi", "c/1.jpg", "c/2.jpg")
    catalog = dataset.load()
    assert [(f.id, f.size) for f in catalog.files] == [("a/x", 28), ("b/y", 28), ("c/1.avi", 7)]
    assert "'c/thumbnails'" in catalog.notes[0]
    assert videos_under(locate(dataset.videos)) == ["a/x", "b/y", "c/1.avi", "c/thumbnails"]
    assert videos_under(locate(dataset.videos / "a/x")) == [""]
    for lines in ("a/x;Hand Up\nb/y;Down\n", "a/x 3 3\nb/y 3 7\n"):
        dataset.write("a.csv", lines)
        labels = ["Hand Up", "Down"] if ";" in lines else ["3", "7"]
        assert [label for label, _ in dataset.labelled("a.csv").values()] == labels


def test_a_stray_video_file_does_not_displace_a_class_of_frame_folders(dataset):
    dataset.add(*(f"{name}/{clip}/{n}.jpg" for name in "ab" for clip in "xyz" for n in (1, 2, 3)))
    dataset.add("a/stray.avi")
    ids = [file.id for file in dataset.load().files]
    assert ids == ["a/stray.avi", "a/x", "a/y", "a/z", "b/x", "b/y", "b/z"]
