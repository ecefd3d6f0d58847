"""A video is known by its content, and names follow the files."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from made_stores import documented_rows, extract_here, files_of, flow_layer, snapshot
from twostream.errors import InputError
from twostream.extraction.plan import plan
from twostream.storage import locate
from twostream.store.layers import FRAMES
from twostream.store.naming import default_store, record_names
from twostream.store.summary import summarise
from twostream.video.config import FrameConfig
from video_files import encode, greys

IDS = ["walk/a.mp4", "walk/b.mp4"]
WHOLE_FRAMES = FrameConfig(short_side=None)


def grey_dataset(folder, level, names=IDS):
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        encode(folder / name, greys([level] * (3 + number)))
    return folder


def test_a_copy_of_the_videos_extracts_nothing(videos, store, tmp_path):
    copy = shutil.copytree(videos, tmp_path / "copy", copy_function=shutil.copy)
    store, pieces = extract_here(copy, store.root)
    assert (pieces, store.ids) == ([], IDS)


def test_a_moved_clip_extracts_nothing_and_its_old_id_goes(videos, store):
    frames = store.frames("walk/b.mp4", range(12))
    (videos / "run").mkdir()
    (videos / "walk/b.mp4").rename(videos / "run/c.mp4")
    store, pieces = extract_here(videos, store.root)
    assert (pieces, store.ids) == ([], ["run/c.mp4", "walk/a.mp4"])
    np.testing.assert_array_equal(store.frames("run/c.mp4", range(12)), frames)
    rows = documented_rows(store, flow_layer(), "names")
    assert [row[:2] for row in rows] == [
        *(("run/c.mp4", t) for t in range(11)),
        *(("walk/a.mp4", t) for t in range(29)),
    ]


def test_a_clip_moved_in_a_copy_loses_its_old_id_too(videos, store, tmp_path):
    copy = shutil.copytree(videos, tmp_path / "copy")
    (copy / "walk/b.mp4").rename(copy / "b.mp4")
    assert extract_here(copy, store.root)[0].ids == ["b.mp4", "walk/a.mp4"]


def test_a_deleted_clip_goes_even_after_its_folder_was_renamed(videos, store, tmp_path):
    videos = videos.rename(tmp_path / "renamed")
    extract_here(videos, store.root)
    (videos / "walk/a.mp4").unlink()
    assert extract_here(videos, store.root)[0].ids == ["walk/b.mp4"]


def test_a_clip_that_the_lists_leave_out_keeps_its_name(videos, store):
    assert record_names(store, locate(videos), files_of(videos)[:1], IDS).ids == IDS


def test_identical_files_are_stored_once(videos, tmp_path):
    shutil.copy(videos / "walk/a.mp4", videos / "twin.mp4")
    store, pieces = extract_here(videos, tmp_path / "store", directions=())
    assert (len(pieces), store.num_frames("twin.mp4")) == (2, 30)
    assert (summarise(store)["videos"], summarise(store)["frames"]) == (3, 30 + 12)


def test_two_datasets_with_the_same_names_never_read_each_others_pixels(tmp_path):
    folders = {level: grey_dataset(tmp_path / str(level), level) for level in (40, 200)}
    for turn, level in enumerate((40, 200, 40)):
        store, pieces = extract_here(folders[level], tmp_path / "store", directions=())
        assert len(pieces) == (2 if turn < 2 else 0)
        assert store.frames("walk/a.mp4", [0]).mean() == pytest.approx(level, abs=3)
        assert store.files() == files_of(folders[level])
    for level, folder in folders.items():
        for file in files_of(folder):
            assert store.video(file.content).frames([0]).mean() == pytest.approx(level, abs=3)


def test_a_store_stands_in_for_its_files_and_their_failures(videos, store):
    (videos / "bad.avi").touch()
    extract_here(videos, store.root)
    os.utime(videos / "bad.avi", ns=(5, 5))
    store, _ = extract_here(videos, store.root)
    files = store.files()
    assert [file.id for file in files] == ["bad.avi", *IDS]
    assert plan(store, files, [FRAMES, flow_layer()]) == []
    contents = [file.content for file in files]
    assert store.fps_of(contents) == [0, 25, 25]
    assert store.seconds_of(contents) == [np.inf, 30 / 25, 12 / 25]
    with pytest.raises(InputError, match="was set aside"):
        store.video(contents[0])


IDLE = """
import sys
from twostream.datasets.sample import VideoFile
from twostream.extraction.plan import plan
from twostream.storage import locate
from twostream.store.layers import FRAMES
from twostream.store.naming import default_store, record_names
from twostream.store.upkeep import prepare_store
from twostream.video.config import FrameConfig

files, videos, frames = {files}, locate("videos"), FrameConfig(short_side=None)
root = default_store(locate("."), videos, frames, files)
store = record_names(prepare_store(root, frames, [FRAMES]), videos, files, [f.id for f in files])
print(plan(store, files, [FRAMES]), sorted({{"av", "numba", "pandas"}} & sys.modules.keys()))
"""


def test_with_nothing_to_do_nothing_is_written_or_loaded_even_after_a_move(videos, store, tmp_path):
    (project := tmp_path / "moved").mkdir()
    for name in ("videos", "store"):
        (tmp_path / name).rename(project / name)
    before, script = snapshot(project), IDLE.format(files=files_of(project / "videos"))
    assert subprocess.check_output([sys.executable, "-c", script], cwd=project) == b"[] []\n"
    assert snapshot(project) == before


def test_a_dataset_finds_its_own_default_store_and_no_other(videos, tmp_path):
    def store_of(folder, frames=WHOLE_FRAMES):
        return default_store(locate(tmp_path / "stores"), locate(folder), frames, files_of(folder))

    own = extract_here(videos, store_of(videos), directions=())[0].root
    assert store_of(videos) == own != store_of(videos, FrameConfig(short_side=32))
    assert store_of(grey_dataset(tmp_path / "black", 0)) != own
    copy = shutil.copytree(videos, tmp_path / "copy", copy_function=shutil.copy)
    assert store_of(copy) == own
    (copy / "walk").rename(copy / "stroll")
    assert store_of(copy) == own
    extract_here(copy, own, directions=())
    grey_dataset(copy, 90, [f"new/{number}.mp4" for number in range(5)])
    assert store_of(copy) == own
