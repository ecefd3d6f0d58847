"""Commands that must stop before any extraction, and which work counts as the same."""

import pytest
import safetensors.torch

from family.drifting import write_drifting
from models.small import save, small_model
from twostream.errors import InputError
from twostream.job.job import Job
from twostream.recipes.loading import load_recipe
from twostream.stages.extract import Extracted
from twostream.stages.train.plan import plan_model
from twostream.stages.train.tasks import Trained, joint_task, stream_task

SMALL = [
    f"model.{stream}.{setting}"
    for stream in ("rgb", "flow")
    for setting in ("backbone=test_resnet", "weights=scratch", "size=64")
]


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    return write_drifting(tmp_path_factory.mktemp("videos"), clips=4)


@pytest.fixture
def places(videos, tmp_path):
    return [f"data.videos={videos}", f"store={tmp_path}/store", f"output={tmp_path}/output"]


@pytest.fixture
def tasks(places):
    """A recipe's training tasks by name, as if all its videos had been extracted."""

    def plan(*overrides):
        job = Job(load_recipe("tsn", [*places, *SMALL, *overrides]), tracked=False)
        model_plan = plan_model(job)

        def extracted(*datasets):
            return [Extracted(dataset, dataset.catalog, {}, 0, 25) for dataset in datasets]

        streams = {
            name: stream_task(job, model_plan, name, extracted(job.dataset, *extras))[1]
            for name, extras in job.extra_datasets.items()
        }
        _, fused = joint_task(job, Trained(model_plan, *extracted(job.dataset), streams))
        return streams | {"fused": fused}

    return plan


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["two-stream-2014"], "set model.rgb.weights to a local weights file"),
        (["tsn", *SMALL, "model.fusion=map_sum", "model.flow.backbone=test_vit"], "chain of 2D"),
    ],
)
def test_a_run_that_cannot_work_stops_at_once(twostream, places, tmp_path, arguments, message):
    ended = twostream("run", *arguments, *places)

    assert ended.status == 2
    assert message in ended.stderr
    assert not (tmp_path / "store").exists()


def test_a_saved_model_that_knows_test_videos_cannot_be_started_from(twostream, places, tmp_path):
    (test_video, *_) = Job(load_recipe("tsn", places), tracked=False).dataset.catalog.test
    classes = ["falling", "rising", "and another"]
    parent = save(small_model(), tmp_path / "parent", classes, [test_video.group])

    ended = twostream("run", "tsn", *places, *SMALL, f"model.rgb.weights={parent}")

    assert ended.status == 2
    assert "was trained on 1 of this split's test groups" in ended.stderr


@pytest.mark.parametrize(
    ("override", "retrained"),
    [
        ("model.fusion=map_conv", {"fused"}),
        ("train.fused.lr=0.5", {"fused"}),
        ("train.rgb.lr=0.5", {"rgb", "fused"}),
        ("model.flow.stacking=trajectory", {"flow", "fused"}),
        ("flow.method=dis", {"flow", "fused"}),
        ("model.segments=2", {"rgb", "flow", "fused"}),
        ("seed=1", {"rgb", "flow", "fused"}),
        ("train.workers=2", {"rgb", "flow", "fused"}),  # Each normalises half of a batch.
        ("train.workers=2 train.sync_batch_norm=true", set()),
        ("train.workers=[2,4]", set()),
        ("train.workers=1", set()),
    ],
)
def test_changing_one_thing_retrains_only_what_depends_on_it(tasks, override, retrained):
    before, after = tasks(), tasks(*override.split())

    assert {name for name in before if before[name].folder != after[name].folder} == retrained


def test_a_weights_file_is_known_by_its_contents(tasks, tmp_path):
    file, folders = tmp_path / "weights.safetensors", []
    for factor in (2, 3):
        weights = small_model().stream("rgb").backbone.net.state_dict()
        safetensors.torch.save_file({name: each * factor for name, each in weights.items()}, file)
        folders.append(tasks(f"model.rgb.weights={file}")["rgb"].folder)

    assert folders[0] != folders[1]


def test_another_dataset_has_classes_of_its_own(tasks, tmp_path):
    kinds = {"fast": ((1, 1, 0), 3), "slow": ((0, 1, 1), 1)}
    other = write_drifting(tmp_path / "other", kinds, clips=4)

    planned = tasks(f"train.flow.extra_data=[{{videos: {other}}}]")

    rgb, flow = planned["rgb"], planned["flow"]
    assert [[each.classes for each in task.datasets] for task in (rgb, flow)] == [[3], [3, 2]]
    assert {(s.video.partition("/")[0], *s.labels, dataset) for s, dataset in flow.train} == {
        *(("falling", 0, 0), ("rising", 1, 0), ("still", 2, 0)),
        *(("fast", 0, 1), ("slow", 1, 1)),
    }
    assert {each.dataset for each in flow.validation} == {0}


def test_another_dataset_has_the_recipes_frames_unless_it_names_its_own(places, videos):
    extras = f"train.flow.extra_data=[{{videos: {videos}}}, {{videos: {videos}, fps: 5}}]"
    recipe = load_recipe("tsn", [*places, "data.short_side=96", "data.fps=10", extras])
    datasets = Job(recipe, tracked=False).extra_datasets["flow"]
    assert [(each.config.short_side, each.config.fps) for each in datasets] == [(96, 10), (96, 5)]


def test_another_dataset_cannot_bring_in_held_out_videos(tasks, videos):
    with pytest.raises(InputError, match="which this recipe validates or tests on"):
        tasks(f"train.flow.extra_data=[{{videos: {videos}, split: 2}}]")
