"""Trees of JPEG files, in and out."""

import cv2
import numpy as np
import pytest

import twostream as package
from made_stores import extract_here
from twostream.recipes.loading import load_recipe
from twostream.stages.adopt import adopt_store
from twostream.stages.extract import extract
from twostream.stages.job import Job
from twostream.video.encode import write_video
from video_files import panning


def write_folder(folder, frames=4, fields=3, first=1, flow_size=(48, 64)):
    """As denseflow writes with a bound of 20: x is 4 pixels (level 153), and y is -8 (77)."""
    folder.mkdir(parents=True)
    for t, frame in enumerate(panning(frames), first):
        cv2.imwrite(str(folder / f"img_{t:05d}.jpg"), frame)
    for t in range(first, first + fields):
        for axis, level in (("x", 153), ("y", 77)):
            cv2.imwrite(
                str(folder / f"flow_{axis}_{t:05d}.jpg"), np.full(flow_size, level, np.uint8)
            )


@pytest.mark.parametrize(("first", "fields"), [(0, 3), (1, 3), (1, 4)])
def test_a_tree_becomes_a_store(twostream, tmp_path, first, fields):
    write_folder(tmp_path / "tree/run/a", first=first, fields=fields)
    write_folder(tmp_path / "tree/run/half", first=first, flow_size=(24, 32))
    assert (
        twostream("import", tmp_path / "tree", tmp_path / "store", "--bound", 20, "--json").json[
            "videos"
        ]
        == 2
    )
    store = package.open_store(tmp_path / "store")
    assert (store.num_frames("run/a.avi"), store.frame_config.short_side) == (4, 48)
    original = cv2.imread(str(tmp_path / f"tree/run/a/img_{first + 2:05d}.jpg"))[..., ::-1]
    np.testing.assert_array_equal(store.frames("run/a.avi", [2])[0], original)
    np.testing.assert_allclose(
        store.flow("run/a.avi", range(3)).mean((1, 2)), [[4, -7.92]] * 3, atol=0.15
    )
    np.testing.assert_allclose(
        store.flow("run/half.avi", [0]).mean((1, 2)), [[8, -15.84]], atol=0.3
    )


def test_faulty_folders_are_set_aside_and_a_second_import_adds_nothing(twostream, tmp_path):
    tree, store = tmp_path / "tree", tmp_path / "store"
    for name in ("good", "gap", "cut"):
        write_folder(tree / name)
    write_folder(tree / "short", frames=9)
    (tree / "gap/flow_y_00002.jpg").unlink()
    (tree / "cut/img_00003.jpg").write_bytes((tree / "cut/img_00003.jpg").read_bytes()[:700])
    result = twostream("import", tree, store, "--bound", 20, "--json").json
    assert result["videos"] == 1
    assert [(each["video"], each["reason"]) for each in result["failed"]] == [
        ("cut.avi", "img_00003.jpg is not a whole JPEG file."),
        ("gap.avi", "Its flow_y_ files have gaps in their numbers."),
        ("short.avi", "It has 9 frames, but 3 x and 3 y fields."),
    ]
    files = sorted(store.rglob("*.parquet"))
    assert twostream("import", tree, store, "--bound", 20, "--json").json == result
    assert sorted(store.rglob("*.parquet")) == files
    assert "imported with --bound 20" in twostream("import", tree, store, "--bound", 15).stderr


def test_an_imported_store_stands_in_for_its_videos_and_for_no_other_flow(twostream, tmp_path):
    for name in ("run/a", "run/b", "run/c", "walk/d", "walk/e", "walk/f"):
        write_folder(tmp_path / "tree" / name)
    twostream("import", tmp_path / "tree", tmp_path / "store", "--bound", 20)
    settings = [f"data.videos={tmp_path}/store", f"output={tmp_path}/output"]
    recipe = adopt_store(load_recipe("hybrid-cpu", [*settings, "flow.method=tvl1-classic"]))
    job = Job(recipe, tracked=False)
    data = extract(job)
    assert (data.usable.classes, data.summary()["reused"]) == (("run", "walk"), 6)
    assert job.flow_layers["forward"].flow["imported"]
    ended = twostream("extract", "hybrid-cpu", *settings)
    assert ended.status == 2 and "flow-tvl1-classic" in ended.stderr

    (shard,) = (tmp_path / "store/frames/shards").iterdir()
    shard.write_bytes(shard.read_bytes()[:-1])
    ended = twostream("extract", "hybrid-cpu", *settings, "flow.method=tvl1-classic")
    assert ended.status == 2 and "is damaged" in ended.stderr and shard.exists()


def test_a_store_becomes_a_tree_with_its_lists(twostream, tmp_path):
    for name in ("shaking hands/a", "shaking hands/b", "walk/c", "walk/d"):
        (tmp_path / "videos" / name).parent.mkdir(parents=True, exist_ok=True)
        write_video(tmp_path / f"videos/{name}.mp4", panning(5), 25, lossless=True)
    extract_here(tmp_path / "videos", tmp_path / "store", "block")
    options = ("--format", "rawframes", "--out", tmp_path / "out", "--json")
    assert (
        twostream("export", tmp_path / "store", f"output={tmp_path}/output", *options).json[
            "videos"
        ]
        == 4
    )
    lines = sorted(
        line
        for file in (tmp_path / "out").glob("*_rawframes.txt")
        for line in file.read_text().splitlines()
    )
    assert lines == ["shaking_hands/a 4 0", "shaking_hands/b 4 0", "walk/c 4 1", "walk/d 4 1"]
    folder = tmp_path / "out/rawframes/walk/c"
    assert len(list(folder.glob("img_*"))) == 5
    levels = [cv2.imread(str(folder / f"flow_{axis}_00004.jpg"), 0).mean() for axis in "xy"]
    assert levels == pytest.approx([255 * 21 / 40, 255 * 20 / 40], abs=1)  # one pixel to the right


def test_a_frame_with_padding_after_its_end_can_be_read(twostream, tmp_path):
    write_folder(tmp_path / "tree/a")
    file = tmp_path / "tree/a/img_00001.jpg"
    original = cv2.imread(str(file))[..., ::-1]
    file.write_bytes(file.read_bytes() + bytes(9))
    assert twostream("import", tmp_path / "tree", tmp_path / "store", "--bound", 20).status == 0
    stored = package.open_store(tmp_path / "store").frames("a.avi", [0])[0]
    np.testing.assert_array_equal(stored, original)
