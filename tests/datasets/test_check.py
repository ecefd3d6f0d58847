"""The report on a dataset."""

import pytest

from twostream.datasets.catalog import refuse_too_many_bad
from twostream.errors import InputError


def test_counts_missing_files_and_leaking_groups(dataset):
    dataset.add("1.avi", "2.avi", "3.avi", "4.avi")
    rows = ["1.avi,a,train,ann", "2.avi,b,train,bob", "3.avi,a,test,ann", "4.avi,b,val,cy"]
    dataset.write("a.csv", "\n".join(["path,label,split,group", *rows, "5.avi,c,train,di"]))
    check = dataset.check("a.csv")
    assert (check.layout, check.classes) == ("CSV", ("a", "b", "c"))
    assert check.totals == {"train": 2, "validation": 1, "test": 1}
    assert check.counts["a"] == {"train": 1, "validation": 0, "test": 1}
    assert (check.missing, check.empty_classes) == (("5.avi",), ("c",))
    assert check.shared_groups == {"ann": ("train", "test")}
    assert check.duplicates == ()
    assert check.refusal.startswith("The class 'c' has no training video")
    assert not (dataset.output / "splits").is_folder()


def test_duplicates_are_found_by_their_whole_content(dataset):
    endings = {"a/1.avi": b"x", "b/2.avi": b"x", "a/3.avi": b"y", "b/4.avi": b"xx"}
    dataset.add(*endings)
    for video, ending in endings.items():
        (dataset.videos / video).write_bytes(bytes(100_000) + ending)
    assert dataset.check().duplicates == (("a/1.avi", "b/2.avi"),)


def test_one_bad_file_stops_a_small_dataset_only_if_the_share_is_set(dataset, forbid):
    dataset.add(*(f"{label}/{n}.avi" for label in "ab" for n in range(6)))
    forbid(dataset.videos / "a/0.avi")
    check, catalog = dataset.check(), dataset.load()
    assert check.unreadable == {"a/0.avi": "It cannot be read (Permission denied)."}
    assert (sum(check.totals.values()), check.missing, check.refusal) == (11, (), None)
    assert dataset.check(max_bad_fraction=0.05).refusal.startswith("1 of 12 videos are unusable")
    refuse_too_many_bad(catalog, catalog.unreadable, dataset.config())
    with pytest.raises(InputError, match="2 of 12 videos are unusable"):
        refuse_too_many_bad(catalog, {"b/0.avi": "It is cut off."}, dataset.config())
    dataset.add("b/0.avi", content=b"")
    assert dataset.check().refusal.startswith("2 of 12 videos are unusable")


def test_a_dataset_with_nothing_to_test_on_is_refused(dataset):
    dataset.add(*(f"{label}/{n}.avi" for label in "ab" for n in range(5)), content=b"same")
    assert "no test videos" in dataset.check().refusal
    assert "9 videos are copies" in dataset.check().refusal
