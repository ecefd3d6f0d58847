"""UCF101's and HMDB51's lists, against the counts that their authors published."""

import pytest

from shared_data import DATA, needs_data
from twostream.datasets.files import VideoFiles
from twostream.datasets.groups import inferred_group
from twostream.datasets.lists import read_lists
from twostream.errors import InputError

OFFICIAL = DATA / "official-splits"


@needs_data
@pytest.mark.parametrize(
    ("name", "split", "classes", "train", "test"),
    [
        ("ucf101", 1, 101, 9_537, 3_783),
        ("ucf101", 2, 101, 9_586, 3_734),
        ("ucf101", 3, 101, 9_624, 3_696),
        *(("hmdb51", split, 51, 3_570, 1_530) for split in (1, 2, 3)),
    ],
)
def test_the_full_lists(dataset, name, split, classes, train, test):
    config = dataset.config(OFFICIAL / name, split=split)
    listing = read_lists(config.splits, config, VideoFiles(config.videos, dataset.output))
    assert listing.layout == name.upper()
    rows = {
        subset: [row for row in listing.rows if row.subset == subset]
        for subset in ("train", "test")
    }
    assert (len(rows["train"]), len(rows["test"])) == (train, test)
    groups = [{inferred_group(row.path, *row.labels) for row in subset} for subset in rows.values()]
    assert not groups[0] & groups[1]
    assert len(groups[0] | groups[1]) < (train + test) / 2
    catalog = dataset.check(OFFICIAL / name, split=split)
    assert (len(catalog.classes), len(catalog.missing)) == (classes, train + test)


@needs_data
@pytest.mark.parametrize(("split", "train", "test"), [(1, 230, 90), (2, 212, 108), (3, 244, 76)])
def test_real_clips(dataset, split, train, test):
    root = DATA / "ucf101-10"
    catalog = dataset.load(root / "splits", videos=str(root / "videos"), split=split)
    assert (len(catalog.train) + len(catalog.validation), len(catalog.test)) == (train, test)
    assert {video.labels[0] for video in catalog.validation} == set(range(10))
    assert not {v.group for v in catalog.train} & {v.group for v in catalog.validation}


@pytest.fixture
def ucf(dataset):
    pushups = "HandstandPushups/v_HandStandPushups_g{:02d}_c01.avi".format
    dataset.add(pushups(1), pushups(8), "Biking/v_Biking_g08_c01.avi")
    dataset.write("lists/classInd.txt", "1 HandstandPushups\r\n2 Biking\r\n")
    dataset.write("lists/trainlist01.txt", f"{pushups(8)} 1\r\nBiking/v_Biking_g08_c01.avi 2\r\n")
    dataset.write("lists/testlist01.txt", f"{pushups(1)}\r\n")
    return dataset


def test_ucf101_takes_classes_from_folders_in_the_order_of_their_numbers(ucf):
    catalog = ucf.load(".")
    assert catalog.classes == ("HandstandPushups", "Biking")
    assert [(*video.labels, video.group) for video in catalog.test] == [(0, "HandstandPushups/g01")]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("trainlist01.txt", "Biking/a.avi 1", "line 1: the label is 1, but Biking is 2"),
        ("testlist01.txt", "\nDiving/a.avi", "line 2: classInd.txt has no class 'Diving'"),
        ("testlist01.txt", "Test videos", "line 1: expected 'Class/video.avi'"),
        ("testlist01.txt", "", "testlist01.txt is empty"),
        ("testlist01.txt", "Biking/v_Biking_g08_c01.avi", "under both 'train' and 'test'"),
        ("classInd.txt", "Biking", "line 1: expected a number and a class"),
    ],
)
def test_mistakes_in_ucf101_lists(ucf, name, text, message):
    ucf.write(f"lists/{name}", text)
    with pytest.raises(InputError, match=message):
        ucf.load(".")


def test_a_split_that_the_lists_lack(ucf):
    with pytest.raises(InputError, match=r"split is 2, but data.splits holds no trainlist02"):
        ucf.load(".", split=2)
    with pytest.raises(InputError, match="names its own test subset"):
        ucf.load(".", test_group=8)


def test_hmdb51_marks_and_groups(dataset):
    for label in ("run", "wave"):
        names = [f"#Film_(1)_{label}_f_nm_np1_fr_goo_{n}.avi" for n in range(3)]
        dataset.add(*(f"{label}/{name}" for name in names))
        dataset.write(
            f"{label}_test_split1.txt", "".join(f"{n} {m} \n" for m, n in enumerate(names))
        )
    catalog = dataset.load(".")
    assert [video.id[-5] for video in catalog.train + catalog.test] == ["1", "1", "2", "2"]
    assert [video.group for video in catalog.train] == ["run/#Film_(1)_run", "wave/#Film_(1)_wave"]
    dataset.write("run_test_split1.txt", "a.avi 3\n")
    with pytest.raises(InputError, match=r"run_test_split1.txt, line 1: expected .* 0, 1 or 2"):
        dataset.load(".")
