"""`unknown` and `audit` with the pretrained backbones of `clips`, on ten classes of UCF101."""

import random
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest

import twostream as package
from shared_data import DATA, needs_data
from twostream.inference.score_files import read_scores
from twostream.storage import locate
from twostream.video.encode import write_video

pytestmark = [pytest.mark.slow, needs_data]

UCF = DATA / "ucf101-10"
SETTINGS = {"data.videos": UCF / "videos", "data.splits": "list.csv"}


@pytest.fixture(scope="module", autouse=True)
def _one_work_folder(tmp_path_factory):
    """Each clip then passes through the backbones once."""
    with chdir(tmp_path_factory.mktemp("ucf")):
        yield


def listed(subset):
    lines = (UCF / f"splits/{subset}list01.txt").read_text().splitlines()
    return {line.split()[0]: line.split("/")[0] for line in lines if line}


def write_list(train, test):
    subsets = {"train": train, "test": test}
    rows = [f"{v},{label},{name}\n" for name, own in subsets.items() for v, label in own.items()]
    Path("list.csv").write_text("".join(["path,label,split\n", *rows]))


@pytest.mark.parametrize("seed", range(5))
def test_ten_swapped_labels_lead_the_suspects(seed):
    rng, train = random.Random(seed), listed("train")
    classes = set(train.values())
    swapped = {v: rng.choice(sorted(classes - {train[v]})) for v in rng.sample(sorted(train), 10)}
    write_list(train | swapped, listed("test"))

    suspects = package.audit("clips", SETTINGS)["suspects"]

    found = sum(each["video"] in swapped for each in suspects[:15])
    print(f"{found} of 10 among the first 15 of {len(suspects)} suspects")
    assert found >= 9


@pytest.mark.parametrize("seed", range(5))
def test_three_classes_that_were_left_out_are_unknown(seed):
    train, test = listed("train"), listed("test")
    left_out = random.Random(seed).sample(sorted(set(train.values())), 3)
    strangers = {video for video, label in (train | test).items() if label in left_out}
    own = {video: label for video, label in train.items() if video not in strangers}
    # Listed as test videos of some class, the strangers are scored and change nothing else.
    write_list(own, test | dict.fromkeys(strangers, min(own.values())))

    result = package.run("clips", SETTINGS)

    scores = read_scores(locate(f"{result['scores']}/fused.parquet"))
    is_stranger, unknown = np.isin(scores.videos, list(strangers)), scores.novelty > 1
    for title, which in ((left_out, is_stranger), ("own", ~is_stranger)):
        print(f"{title}: {unknown[which].sum()} of {which.sum()} unknown")
    model, noise = package.load_model(result["model"]), np.random.default_rng(0).integers
    for frames in (np.zeros((30, 240, 320, 3)), noise(256, size=(30, 240, 320, 3))):
        write_video(Path("odd.mp4"), np.uint8(frames), 25)
        assert model.predict("odd.mp4")["unknown"]
    assert unknown[is_stranger].mean() >= 0.9 and unknown[~is_stranger].mean() <= 0.1
