"""Whole runs on Ray."""

import shutil

import pytest
import safetensors.torch

from family.drifting import write_drifting
from family.reduced import CLASSIFIERS, smaller_streams
from twostream import load_model
from twostream.job.job import Job
from twostream.recipes.loading import load_recipe
from twostream.stages.train.plan import plan_model

BRIEFLY = {
    "data.generate": "null",
    "data.short_side": "null",
    "train.workers": 1,
    "train.cpus_per_worker": 1,
    "train.optimiser": "adamw",
    "train.layers": "all",
    "train.batch_size": 6,
    "train.epochs": 1,
    "train.warmup": 0.2,
    "train.validation": "{positions: 1}",
    "sweep.trials": 2,
    "sweep.views": 1,
    "evaluate": "{positions: 1}",
}
# Networks without batch norm need a gentler rate; the others, time for their statistics to settle.
_WITHOUT_NORMS = ("cnn_m", "c3d")
_QUICK_3D = "slowfast"
_GENTLY = {"train.lr": 1e-4, "train.min_epoch_samples": 180}
_BRISKLY = {"train.lr": 1e-3, "train.min_epoch_samples": 480}


def reduced(name):
    recipe = load_recipe(name)
    pace = _GENTLY if recipe.model.rgb.backbone in _WITHOUT_NORMS else _BRISKLY
    overrides = smaller_streams(recipe) | BRIEFLY | pace
    for stream, config in recipe.model.streams.items():
        if config.backbone.startswith("vgg"):  # 134 million weights take seconds a step
            overrides[f"model.{stream}.backbone"] = "test_resnet"
        if config.backbone.startswith("mobilenet"):  # from scratch, it is slow to start
            overrides |= {f"model.{stream}.size": 64, f"train.{stream}.min_epoch_samples": 1200}
    return [name, *(f"{key}={value}" for key, value in overrides.items())]


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    return write_drifting(tmp_path_factory.mktemp("videos"))


def assert_fits(twostream, model, videos):
    """Each stream, and the whole model, knows the class of every video that it learned from."""
    files = sorted(videos.glob("*/*.mp4"))

    predictions = twostream("predict", model, *files, "--json").json

    for file, prediction in zip(files, predictions, strict=True):
        by_stream = {"whole": prediction["top"], **prediction["streams"]}
        labels = {name: guesses[0]["label"] for name, guesses in by_stream.items()}
        assert labels == dict.fromkeys(by_stream, file.parent.name), file


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.cluster if name == _QUICK_3D else pytest.mark.slow)
        for name in CLASSIFIERS
        if not name.startswith("study-")
    ],
)
def test_a_recipe_runs_predicts_and_fits_a_small_dataset(twostream, videos, name):
    result = twostream("run", *reduced(name), f"data.videos={videos}", "--json").json

    assert result["videos"] == 3
    assert (result["top1"]["flow"] is None) == (load_recipe(name).model.flow is None)
    assert_fits(twostream, result["model"], videos)


@pytest.mark.slow
def test_two_stores_two_workers_and_a_start_from_the_registry(twostream, videos, tmp_path):
    other = write_drifting(tmp_path / "other", {"fast": ((1, 1, 0), 3), "slow": ((0, 1, 1), 1)})
    overrides = [
        *(f"model.{stream}.backbone=test_resnet" for stream in ("rgb", "flow")),
        "model.flow.stacking=bidirectional",
        f"train.flow.extra_data=[{{videos: {other}, short_side: null}}]",
        "train.min_epoch_samples=600",
        "train.workers=2",
        "model.fusion=map_conv",
    ]

    result = twostream("run", *reduced("tsn"), f"data.videos={videos}", *overrides, "--json").json

    parent = load_model(result["model"])
    assert parent.classes == ("falling", "rising", "still")
    assert_fits(twostream, result["model"], videos)
    shutil.copytree(videos, tmp_path / "mixed/train")
    shutil.copytree(other / "fast", tmp_path / "mixed/test/rising")
    saved = f"data.videos={tmp_path}/mixed", f"evaluate.model={result['model']}"
    ended = twostream("evaluate", "tsn", *saved)
    assert ended.status == 2 and "trained on 4 of this split's test groups" in ended.stderr

    start = ["model.rgb.backbone=test_resnet", "model.rgb.weights=models:/tsn/latest"]
    child = Job(
        load_recipe("tsn", [*reduced("tsn")[1:], f"data.videos={other}", *start]), tracked=False
    )
    weights = safetensors.torch.load(plan_model(child).backbones["rgb"].read_bytes())
    for name, tensor in parent.model.stream("rgb").backbone.state_dict().items():
        assert weights[name].equal(tensor.cpu())


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_the_published_squares_experiment(twostream, seed, record_property):
    published = {"rgb": (0.49, 0.54), "flow": (0.82, 0.87), "fused": (0.997, 1.0)}
    seeds = f"seed={seed}", f"data.generate.seed={seed}"

    result = twostream(
        "run", "squares-published", *seeds, "train.workers=1", "train.cpus_per_worker=1", "--json"
    ).json

    record_property("top1", result["top1"])
    assert result["videos"] == 300
    for name, (low, high) in published.items():
        assert low - 0.05 <= result["top1"][name] <= high + 0.05, result["top1"]
