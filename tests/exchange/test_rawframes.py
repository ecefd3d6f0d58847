"""Trees of JPEG files, in and out."""

import cv2
import numpy as np
import pytest

import twostream as package
from made_stores import extract_here, files_of, snapshot
from twostream.datasets.catalog import Catalog
from twostream.datasets.sample import Sample
from twostream.errors import InputError
from twostream.exchange.rawframes_export import export_rawframes
from twostream.exchange.rawframes_import import Importer
from twostream.extraction.config import StoredFlowConfig
from twostream.storage import locate
from twostream.video.encode import write_video
from video_files import panning


def import_tree(folder, bound=20):
    flow = StoredFlowConfig(method="tvl1-classic", imported=True)
    return Importer(locate(folder / "tree"), flow, bound, ".avi").into(locate(folder / "store"))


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
def test_a_tree_becomes_a_store(tmp_path, first, fields):
    write_folder(tmp_path / "tree/run/a", first=first, fields=fields)
    write_folder(tmp_path / "tree/run/half", first=first, flow_size=(24, 32))
    assert import_tree(tmp_path)["videos"] == 2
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


def test_faulty_folders_are_set_aside_and_a_second_import_adds_nothing(tmp_path):
    tree, store = tmp_path / "tree", tmp_path / "store"
    for name in ("good", "gap", "cut"):
        write_folder(tree / name)
    write_folder(tree / "short", frames=9)
    (tree / "gap/flow_y_00002.jpg").unlink()
    (tree / "cut/img_00003.jpg").write_bytes((tree / "cut/img_00003.jpg").read_bytes()[:700])
    result = import_tree(tmp_path)
    assert result["videos"] == 1
    assert [(each["video"], each["reason"]) for each in result["failed"]] == [
        ("cut.avi", "img_00003.jpg is not a whole JPEG file."),
        ("gap.avi", "Its flow_y_ files have gaps in their numbers."),
        ("short.avi", "It has 9 frames, but 3 x and 3 y fields."),
    ]
    before = snapshot(store)
    assert import_tree(tmp_path) == result
    assert snapshot(store) == before
    with pytest.raises(InputError, match="imported with --bound 20"):
        import_tree(tmp_path, bound=15)


def test_imported_videos_are_known_by_their_content(tmp_path):
    write_folder(tmp_path / "tree/a")
    write_folder(tmp_path / "tree/b", frames=5, fields=4)
    import_tree(tmp_path)
    shards = snapshot(tmp_path / "store/frames")
    (tmp_path / "tree/a").rename(tmp_path / "tree/c")
    import_tree(tmp_path)
    store = package.open_store(tmp_path / "store")
    assert (store.ids, snapshot(tmp_path / "store/frames")) == (["b.avi", "c.avi"], shards)
    assert (store.fps("c.avi"), store.named("c.avi").times) == (0, None)

    cv2.imwrite(str(tmp_path / "tree/c/flow_x_00001.jpg"), np.full((48, 64), 255, np.uint8))
    import_tree(tmp_path)
    flow = package.open_store(tmp_path / "store").flow("c.avi", [0])
    assert flow[..., 0].mean() == pytest.approx(20, abs=0.3)


def test_a_span_is_exported_as_a_folder_of_its_own_with_all_its_labels(tmp_path):
    write_video(tmp_path / "a b.mp4", panning(50), 25, lossless=True)
    store, _ = extract_here(tmp_path, tmp_path / "store", "block")
    (file,) = files_of(tmp_path)
    whole = Sample(file.id, file.content, (1,), "a")
    span = whole._replace(labels=(0, 2), start=0.2, end=1.6)
    catalog = Catalog(store.root, "lists", tuple("xyz"), True, (span,), (), (whole,), (file,))
    assert export_rawframes(store, store.flow_layer(), catalog, locate(tmp_path / "out"), 20) == 2
    assert (tmp_path / "out/train_rawframes.txt").read_text() == "a_b@0.2-1.6 34 0 2\n"
    assert (tmp_path / "out/test_rawframes.txt").read_text() == "a_b 49 1\n"
    folder = tmp_path / "out/rawframes/a_b@0.2-1.6"
    frames = [cv2.imread(str(file))[..., ::-1] for file in sorted(folder.glob("img_*"))]
    np.testing.assert_array_equal(frames, store.frames(file.id, range(5, 40)))
    assert max(folder.glob("flow_x_*")).name == "flow_x_00034.jpg"


def test_an_imported_store_stands_in_for_its_videos_and_for_no_other_flow(twostream, tmp_path):
    for count, name in enumerate(("run/a", "run/b", "run/c", "walk/d", "walk/e", "walk/f"), 4):
        write_folder(tmp_path / "tree" / name, count, count - 1)
    twostream("import", tmp_path / "tree", tmp_path / "store", "--bound", 20)
    settings = [f"data.videos={tmp_path}/store", f"output={tmp_path}/output"]
    result = twostream("extract", "tsn", *settings, "flow.method=tvl1-classic", "--json").json
    assert (result["videos"], result["computed"]) == (6, 0)
    ended = twostream("extract", "hybrid-cpu", *settings)
    assert ended.status == 2 and "flow-tvl1-classic" in ended.stderr

    (shard,) = (tmp_path / "store/frames/shards").iterdir()
    shard.write_bytes(shard.read_bytes()[:-1])
    ended = twostream("extract", "hybrid-cpu", *settings, "flow.method=tvl1-classic")
    assert ended.status == 2 and "is damaged" in ended.stderr and shard.exists()


def test_a_store_becomes_a_tree_with_its_lists(twostream, tmp_path):
    for rate, name in enumerate(("shaking hands/a", "shaking hands/b", "walk/c", "walk/d"), 25):
        (tmp_path / "videos" / name).parent.mkdir(parents=True, exist_ok=True)
        write_video(tmp_path / f"videos/{name}.mp4", panning(5), rate, lossless=True)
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


def test_a_frame_with_padding_after_its_end_can_be_read(tmp_path):
    write_folder(tmp_path / "tree/a")
    file = tmp_path / "tree/a/img_00001.jpg"
    original = cv2.imread(str(file))[..., ::-1]
    file.write_bytes(file.read_bytes() + bytes(9))
    import_tree(tmp_path)
    stored = package.open_store(tmp_path / "store").frames("a.avi", [0])[0]
    np.testing.assert_array_equal(stored, original)
