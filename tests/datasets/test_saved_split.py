"""A saved split outlives changes to the dataset, moves, and the upgrade from version 0.1."""

import hashlib
import json
import shutil

import pytest

from twostream.errors import InputError

# What version 0.1 drew for each seed: tRain, Validation or Test for each of IDS.
RELEASED = {0: "vvrrrrtrtrvrrrrrttrv", 3: "rrrtrrvtvrrrtvvrtrrr", 7: "trrvrvrtrrrrtvrtrrvr"}
IDS = [f"{label}/{n}.avi" for label in "ab" for n in range(10)]


def by_content(catalog):
    return {s.content: subset for subset, samples in catalog.subsets.items() for s in samples}


@pytest.fixture
def grown(dataset):
    """A saved split that drawing afresh would not give."""
    for n in range(0, 20, 2):
        dataset.add(*(f"{label}/{m}.avi" for label in "ab" for m in (n, n + 1)))
        catalog = dataset.load(save=True)
    shutil.move(str(dataset.output), dataset.folder / "aside")
    assert by_content(dataset.load()) != by_content(catalog)
    shutil.rmtree(str(dataset.output))
    shutil.move(dataset.folder / "aside", str(dataset.output))
    return dataset


def rename_all(dataset):
    for video in list(dataset.videos.glob("*/*")):
        video.rename(video.with_name(f"new {video.name}"))


def swap_names(dataset):
    rename_all(dataset)
    for video in list(dataset.videos.glob("*/*")):
        video.rename(video.with_name(f"{19 - int(video.stem[4:])}.avi"))


def relabel(dataset):
    for sample in dataset.load().test[:2]:
        (dataset.videos / sample.video).rename(dataset.videos / f"b/was {sample.video[2:]}")


def move_rename_and_add(dataset):
    dataset.move_to("moved")
    rename_all(dataset)
    dataset.add(*(f"{label}/more {n}.avi" for label in "ab" for n in range(30)))


@pytest.mark.parametrize("change", [rename_all, swap_names, relabel, move_rename_and_add])
def test_no_video_changes_its_subset(grown, change):
    before = by_content(grown.load())
    change(grown)
    assert before.items() <= by_content(grown.load(save=True, seed=5)).items()
    assert before.items() <= by_content(grown.load()).items()


def test_a_copy_of_the_videos_has_the_same_split(grown):
    copy = shutil.copytree(grown.videos, grown.folder / "copy")
    assert grown.load(videos=str(copy)).subsets == grown.load().subsets


def test_videos_may_be_encoded_again_and_again_and_then_moved(grown):
    before = grown.load().assignment()
    for turn in "123":
        for video in before:
            grown.add(video, content=f"{turn}{video}".encode())
        assert grown.load(save=True).assignment() == before
    grown.move_to("moved")
    assert grown.load().assignment() == before


def test_a_video_that_comes_back_has_its_old_subset(grown):
    before = grown.load()
    for sample in before.test:
        (grown.videos / sample.video).unlink()
    grown.add(*(f"{label}/more {n}.avi" for label in "ab" for n in range(10)))
    grown.load(save=True)
    grown.add(*(sample.video for sample in before.test))
    assert set(before.test) < set(grown.load().test)


def test_another_dataset_with_the_same_names_is_split_afresh(grown):
    before = grown.load().assignment()
    grown.move_to("moved")
    for video in before:
        grown.add(video, content=f"other {video}".encode())
    after = grown.load().assignment()
    shutil.rmtree(str(grown.output))
    assert grown.load().assignment() == after != before


def test_grouping_the_videos_anew_leaves_some_to_test_on(dataset):
    dataset.add(*(f"{n}.avi" for n in range(200)))
    for group in ("note", "group"):
        rows = "".join(f"{n}.avi,{n % 2},{n // 20}\n" for n in range(200))
        dataset.write("a.csv", f"path,label,{group}\n{rows}")
        catalog = dataset.load("a.csv", save=True)
        assert [len(samples) for samples in catalog.subsets.values()] == (
            [128, 32, 40] if group == "note" else [120, 40, 40]
        )


def test_validation_is_drawn_once_its_list_has_gone(dataset):
    dataset.add(*IDS)
    dataset.write("train.txt", "".join(f"{video} {video[0]}\n" for video in IDS[1:]))
    dataset.write("val.txt", f"{IDS[0]} a\n")
    before = dataset.load(".", save=True)
    (dataset.lists / "val.txt").unlink()
    after = dataset.load(".")
    assert (after.test, len(after.validation)) == (before.test, 3)


def test_a_damaged_split_is_not_drawn_again_in_silence(grown):
    (file,) = grown.folder.glob("work/output/splits/*/*.parquet")
    file.write_bytes(b"damaged")
    with pytest.raises(InputError, match="is damaged; restore it"):
        grown.load()


def released_split(seed):
    names = {"r": "train", "v": "validation", "t": "test"}
    return {video: names[letter] for video, letter in zip(IDS, RELEASED[seed], strict=True)}


def released_name(videos, seed):
    text = json.dumps([[str(videos)], 1, [0.2, 0.2, None], seed], separators=(",", ":"))
    return f"{hashlib.sha256(text.encode()).hexdigest()[:16]}.json"


def save_as_released(dataset, *seeds):
    dataset.add(*IDS)
    for seed in seeds:
        file = dataset.output / f"splits/{released_name(dataset.videos, seed)}"
        file.write_json(released_split(seed))


def test_these_tests_name_files_as_version_0_1_did():
    assert released_name("/data/videos", 3) == "a9f6081e0e3ba505.json"


@pytest.mark.parametrize("seed", RELEASED)
def test_a_split_seed_draws_what_that_seed_drew(dataset, seed):
    dataset.add(*IDS)
    assert dataset.load(split_seed=seed).assignment() == released_split(seed)


@pytest.mark.parametrize("move", ["not", "after an evaluation", "without one"])
@pytest.mark.parametrize(
    ("saved", "settings", "expected"),
    [
        ((0, 3), {"seed": 3}, 0),
        ((3, 7), {"seed": 7}, 7),
        ((7,), {}, 7),
        ((0, 3), {"split_seed": 3}, 3),
    ],
)
def test_a_released_split_is_adopted(dataset, move, saved, settings, expected):
    save_as_released(dataset, *saved)
    if move == "after an evaluation":
        folder = dataset.output / "evaluations/0123"
        (folder / "result.json").write_json({"scores": str(folder / "scores")})
    if move != "not":
        dataset.move_to("moved")
    dataset.add(*(f"{label}/more {n}.avi" for label in "ab" for n in range(10)))
    first = dataset.load(save=True, **settings)
    assert released_split(expected).items() <= first.assignment().items()
    rename_all(dataset)
    assert by_content(dataset.load(**settings | {"seed": 0})) == by_content(first)


@pytest.mark.parametrize("settings", [{"split_seed": 0}, {"split": 2}, {"test_fraction": 0.4}])
def test_a_released_split_with_other_settings_is_not_adopted(dataset, settings):
    dataset.add(*IDS)
    fresh = dataset.load(**settings)
    save_as_released(dataset, 3)
    assert dataset.load(**settings).subsets == fresh.subsets


def test_a_released_split_that_leaked_a_copy_tests_on_neither(dataset):
    save_as_released(dataset, 0)
    subset_of = released_split(0)
    trained, tested = (next(v for v in IDS if subset_of[v] == name) for name in ("train", "test"))
    dataset.add(trained, tested, content=b"the same")
    catalog = dataset.load()
    assert {trained, tested} <= {sample.video for sample in catalog.train}
    assert len(catalog.test) == 3
