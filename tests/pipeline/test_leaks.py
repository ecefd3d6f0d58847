"""No test video has a say in a model."""

import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import twostream as package
from twostream.job.job import Job
from twostream.recipes.loading import load_recipe
from twostream.stages.extract import extract, with_extra_data

from .projects import COLOURS, scored, sliding, steps, write_clip


def test_the_seed_moves_no_video_and_the_split_seed_does(finished):
    shutil.rmtree("twostream-work/output/splits")  # It must not take a saved split to hold them.

    reseeded = package.run("tiny.yaml", {"seed": 5})
    resplit = package.run("tiny.yaml", {"data.split_seed": 5})

    assert scored(reseeded) == scored(finished) != scored(resplit)


def test_a_study_chooses_on_the_same_videos_under_every_seed(finished):
    shutil.rmtree("twostream-work/output/splits")

    study = package.study("tiny.yaml", {"study.part": "validation", "study.seeds": [1, 2]})

    first, second = map(scored, study["runs"])
    assert first == second and len(first) == 4
    assert not first.keys() & scored(finished).keys()


def test_a_saved_model_is_refused_on_its_training_videos_under_other_names(finished):
    for number, video in enumerate(sorted(Path("videos").glob("*/*"))):
        subset = "train" if video.relative_to("videos").as_posix() in scored(finished) else "test"
        renamed = Path("renamed", subset, video.parent.name, f"take {number}.y4m")
        renamed.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(video, renamed)

    with pytest.raises(package.InputError, match="trained on 16 of this split's test groups"):
        package.evaluate(
            "tiny.yaml", {"data.videos": "renamed", "evaluate.model": "models:/tiny/1"}
        )


def test_a_study_cannot_choose_a_saved_model_on_videos_that_it_has_seen(finished):
    settings = {"study.part": "validation", "evaluate.model": finished["model"]}
    with pytest.raises(package.InputError, match="trained on 4 of this split's validation groups"):
        package.study("tiny.yaml", settings)


def test_a_studys_variant_prepares_the_videos_as_its_saved_model_did(finished):
    variants = {"saved": {"evaluate.model": finished["model"]}}
    trained = steps("training")

    study = package.study(
        "tiny.yaml", {"study.variants": variants, "study.seeds": [0], "data.short_side": 16}
    )

    (run,) = study["runs"]
    tables = (pq.read_table(f"{each['scores']}/rgb.parquet") for each in (run, finished))
    from_saved, from_trained = (table["score:red"].to_pylist() for table in tables)
    assert from_saved == pytest.approx(from_trained, abs=1e-4)
    assert (steps("training"), len(list(Path("twostream-work/stores").iterdir()))) == (trained, 1)


def test_copies_of_a_clip_stay_together_unless_lists_part_them(project):
    rows = []
    for number, name in enumerate(("red", "blue")):
        for n in range(15):
            write_clip(Path(f"videos/{name}/{n}.y4m"), sliding([number, n // 3]), COLOURS[name])
            rows.append(f"{name}/{n}.y4m,{name},{'train' if n else 'test'}\n")
    Path("list.csv").write_text("".join(["path,label,split\n", *rows]))

    ours, listed = (package.run("tiny.yaml", {"data.splits": s}) for s in (None, "list.csv"))

    originals = {(label, int(Path(video).stem) // 3) for video, label in scored(ours).items()}
    assert (len(originals), ours["videos"], ours["groups_also_trained_on"]) == (2, 6, 0)
    assert listed["groups_also_trained_on"] == 2
    assert "flatters" in Path(listed["report"]).read_text()


def test_the_rate_is_that_of_the_training_videos_whatever_test_and_extra_data_have(project):
    for folder, fps, count in (("videos/train", 30, 3), ("videos/test", 60, 5), ("more", 15, 3)):
        for number, name in enumerate(("red", "blue")):
            for n in range(count):
                frames = sliding([fps, number, n], 1)
                write_clip(Path(f"{folder}/{name}/{n}.y4m"), frames, COLOURS[name], fps)
    extra = {"train.optimiser": "adamw", "train.rgb.extra_data": [{"videos": "more"}]}

    with Job(load_recipe("tiny.yaml", extra), tracked=False) as job:
        datasets = with_extra_data(job, extract(job), "rgb")

    assert [data.clips.fps for data in datasets] == [30, 30]
