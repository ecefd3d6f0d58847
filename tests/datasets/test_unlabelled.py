import random
from pathlib import Path

import pytest

from twostream.datasets.files import videos_under
from twostream.datasets.unlabelled import find_videos
from twostream.errors import InputError
from twostream.stages.apply import in_batches
from twostream.stages.apply.ledger import Video
from twostream.storage import locate

NAMES = ["clips/b, c.mp4", "clips/e\u0301.avi", "clips/a.mp4"]  # The accent is as macOS stores it.


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def touch(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("x")


def names(*inputs):
    return [found.name for found in find_videos(inputs)]


@pytest.mark.parametrize("seed", range(10))
def test_a_folder_gives_the_videos_that_training_finds(seed):
    rng = random.Random(seed)
    folders = ["", "a/", "a/b/", "a-b/", "é/", ".hidden/", "z/y/"]
    files = ["1.jpg", "2.jpg", "3.jpg", "x.MP4", "é.avi", "._x.mp4", "notes.txt"]
    touch("v/q/w.mp4", *(f"v/{rng.choice(folders)}{rng.choice(files)}" for _ in range(20)))
    assert names("v/") == [f"v/{path}".rstrip("/") for path in videos_under(locate("v"))]


def test_a_file_has_one_version_however_it_is_found_and_another_once_replaced():
    touch("v/a.mp4", "other")
    (inside,), (named,) = find_videos(["v"]), find_videos(["v/a.mp4"])
    Path("other").replace("v/a.mp4")
    assert inside == named != next(find_videos(["v"]))


@pytest.mark.parametrize(
    ("top", "line"),
    [
        ("", "{}\n"),
        ("\ufeff# mine\r\n\r\n", '"{}"\r\n'),
        ("Monday\nlabel,file\n", 'clips,"{}"\n'),
        ("path;n\n", "{};1\n"),
        ("", "7\t{}\n\n"),
    ],
)
def test_a_list_gives_its_paths_in_order(top, line):
    touch(*NAMES)
    listed = [*NAMES, "clips/gone.mp4"]
    Path("list.csv").write_text(top + "".join(map(line.format, listed)), encoding="utf-8")
    assert names("list.csv") == listed


def test_paths_are_relative_to_the_list_or_else_to_the_current_folder():
    touch("lists/a.mp4", "clips/b.mp4", "frames/1.jpg", "frames/2.jpg")
    Path("lists/own.txt").write_text("a.mp4")
    Path("lists/ours.txt").write_text("clips\\b.mp4\nframes\n")
    Path("lists/wrong.txt").write_text("c.mp4")
    assert names("lists/own.txt", "lists/ours.txt") == ["lists/a.mp4", "clips/b.mp4", "frames"]
    with pytest.raises(InputError, match=r"such as 'c\.mp4'"):
        names("lists/wrong.txt")


@pytest.mark.parametrize("count", [1, 2, 17, 3000])
def test_batches_hold_each_video_once_and_end_small(count):
    videos = [Video(str(n), 10**5, "", "") for n in range(count)]
    batches = list(in_batches(videos, count, cores=2))
    assert [video for batch in batches for video in batch] == videos
    assert len(batches[-1]) == 1 and max(map(len, batches)) <= 64
