"""The report on a dataset."""

from twostream.datasets.check import check_dataset


def test_counts_missing_files_and_leaking_groups(dataset):
    dataset.add("1.avi", "2.avi", "3.avi", "4.avi")
    rows = ["1.avi,a,train,ann", "2.avi,b,train,bob", "3.avi,a,test,ann", "4.avi,b,val,cy"]
    dataset.write("a.csv", "\n".join(["path,label,split,group", *rows, "5.avi,c,train,di"]))
    check = check_dataset(dataset.config("a.csv"), 0)
    assert (check.layout, check.classes) == ("CSV", ("a", "b", "c"))
    assert check.totals == {"train": 2, "validation": 1, "test": 1}
    assert check.counts["a"] == {"train": 1, "validation": 0, "test": 1}
    assert (check.missing, check.empty_classes) == (("5.avi",), ("c",))
    assert check.shared_groups == {"ann": ("train", "test")}
    assert check.duplicates == ()


def test_duplicates_are_found_by_their_whole_content(dataset):
    endings = {"a/1.avi": b"x", "b/2.avi": b"x", "a/3.avi": b"y", "b/4.avi": b"xx"}
    dataset.add(*endings)
    for video, ending in endings.items():
        (dataset.videos / video).write_bytes(bytes(100_000) + ending)
    assert check_dataset(dataset.config(), 0).duplicates == (("a/1.avi", "b/2.avi"),)
