"""Seeded splits by group."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from twostream.datasets.splitting import hold_out, shuffled_groups


def clips(label, groups):
    return [f"{label}/v_{label}_g{group:02d}_c0{clip}.avi" for group in groups for clip in (1, 2)]


def places(catalog):
    return {video.id: subset for subset, videos in catalog.subsets.items() for video in videos}


@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        (1, [1, 0, 0]),
        (2, [1, 0, 1]),
        (3, [1, 1, 1]),
        (5, [3, 1, 1]),
        (10, [6, 2, 2]),
        (50, [32, 8, 10]),
    ],
)
def test_each_class_gets_its_share_of_groups(dataset, groups, expected):
    dataset.add(*clips("a", range(groups)), *clips("b", range(25)))
    for seed in range(5):
        subsets = dataset.load(split_seed=seed).subsets.values()
        assert [sum(v.labels == (0,) for v in videos) / 2 for videos in subsets] == expected
        assert [sum(v.labels == (1,) for v in videos) / 2 for videos in subsets] == [16, 4, 5]
        assert sum(len({v.group for v in videos}) for videos in subsets) == groups + 25


def test_only_the_split_seed_and_the_split_number_choose_the_split(dataset):
    dataset.add(*clips("a", range(20)), *clips("b", range(20)))
    assert dataset.load() == dataset.load(seed=1)
    assert (
        len({dataset.load().test, dataset.load(split_seed=1).test, dataset.load(split=2).test}) == 3
    )


def test_with_the_saved_split_no_video_moves_as_the_dataset_grows(dataset):
    dataset.add(*clips("a", [0]), *clips("b", range(3)))
    catalog = dataset.load(save=True)
    for group in range(1, 30):
        dataset.add(*clips("a", [group]), *clips("b", [group]))
        before, catalog = catalog, dataset.load(save=True)
        assert places(before).items() <= places(catalog).items()
    assert [len(videos) for videos in catalog.subsets.values()] == [76, 20, 24]


def test_new_clips_of_old_groups_and_new_classes_move_nothing_even_without_it(dataset):
    dataset.add(*clips("b", range(10)), *clips("c", range(10)))
    before = places(dataset.load())
    dataset.add(*clips("a", range(10)), "b/v_b_g03_c09.avi")
    assert before.items() <= places(dataset.load()).items()


@settings(derandomize=True, deadline=None)
@given(count=st.integers(1, 60), fraction=st.floats(0.01, 0.99), salt=st.text(max_size=3))
def test_a_new_group_moves_at_most_one_other(count, fraction, salt):
    before, after = (
        hold_out(shuffled_groups([(str(n), 0) for n in range(size)], salt), fraction, {})
        for size in (count, count + 1)
    )
    assert len((before ^ after) - {str(count)}) <= 1
    assert 1 <= len(after) <= count


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sets(st.integers(0, 5), min_size=1), max_size=20), st.floats(0.01, 0.99))
def test_groups_that_span_classes_leave_every_class_something_to_train_on(labels, fraction):
    groups = {str(number): classes for number, classes in enumerate(labels)}
    held = hold_out([(name, tuple(classes)) for name, classes in groups.items()], fraction, {})
    kept = [classes for group, classes in groups.items() if group not in held]
    assert set().union(*kept) == set().union(*labels)


def test_a_rare_class_is_served_though_its_groups_mostly_hold_others():
    groups = [("a", (0, 1)), ("b", (0, 1)), ("c", (0, 1, 2)), ("d", (0, 1, 2))]
    assert hold_out(groups, 0.25, {}) == {"a", "c"}


def test_a_csvs_groups_are_global(dataset):
    rows = [(f"{label}{n}.avi", label, f"person {n}") for label in "abc" for n in range(10)]
    dataset.add(*(row[0] for row in rows))
    dataset.write("a.csv", "path,label,group\n" + "\n".join(map(",".join, rows)))
    catalog = dataset.load("a.csv")
    assert Counter(catalog.assignment().values()) == {"train": 6, "validation": 2, "test": 2}
    assert [len(videos) for videos in catalog.subsets.values()] == [18, 6, 6]


def test_test_rows_have_no_say_in_validation_or_class_order(dataset):
    training = "".join(f"{label}{n}.avi,{label},train,g{n}\n" for label in "ab" for n in range(10))
    dataset.add(*(f"{label}{n}.avi" for label in "abt" for n in range(10)))
    results = set()
    for test in ("t0.avi,a,test,g0\n", "t0.avi,b,test,g0\nt1.avi,b,test,new\n"):
        dataset.write("a.csv", f"path,label,split,group\n{test}{training}")
        catalog = dataset.load("a.csv")
        results.add((catalog.classes, catalog.train, catalog.validation))
    assert len(results) == 1


def test_lists_overrule_the_saved_split(dataset):
    dataset.add("1.avi", "2.avi", "3.avi")
    for tested in ("1.avi", "3.avi"):
        expected = {"1.avi": "train", "2.avi": "train", "3.avi": "train", tested: "test"}
        rows = (f"{video},{video == '2.avi'},{subset}\n" for video, subset in expected.items())
        dataset.write("a.csv", "path,label,split\n" + "".join(rows))
        assert places(dataset.load("a.csv", save=True)) == expected


@pytest.mark.parametrize("split_seed", range(8))
def test_copies_stay_together(dataset, split_seed):
    for n in range(20):
        dataset.add(f"{'ab'[n % 2]}/{n}.avi", f"a/copy of {n}.avi", content=bytes([n]))
    catalog = dataset.load(split_seed=split_seed)
    contents = [{sample.content for sample in samples} for samples in catalog.subsets.values()]
    assert all(contents)
    assert sum(map(len, contents)) == len(catalog.assignment()) == 20
    assert catalog.leaked_groups() == set()


def test_a_copy_of_a_listed_validation_video_is_not_drawn_for_testing(dataset):
    dataset.add(*(f"train/{label}/{n}.avi" for label in "ab" for n in range(5)), "val/a/0.avi")
    tested = dataset.load().test[0].video
    dataset.add("val/a/0.avi", content=tested.encode())
    catalog = dataset.load()
    assert (places(catalog)[tested], len(catalog.test)) == ("train", 2)


def test_leaks_that_lists_cause_are_found(dataset):
    dataset.add("1.avi", "2.avi", "3.avi", "4.avi")
    dataset.add("copy.avi", "later.avi", content=b"1.avi")
    dataset.write(
        "a.csv",
        "path,start,end,label,split,group\n1.avi,0,2.5,a,train,\n2.avi,,,b,train,ann\n"
        "3.avi,,,a,test,ann\n4.avi,,,a,test,\ncopy.avi,2,4,a,test,\nlater.avi,2.5,4,a,test,\n",
    )
    assert dataset.load("a.csv").leaked_groups() == {"ann", "copy.avi"}
