"""Recipes are read as people write them, and a mistake gets one sentence."""

import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from twostream.errors import InputError
from twostream.recipes.loading import load_recipe, shipped_recipes
from twostream.video.encode import write_video
from video_files import panning


@pytest.mark.parametrize("name", shipped_recipes())
def test_shipped_recipes_load_and_open_with_their_command(name):
    assert load_recipe(name).name == name
    assert f" {name}" in shipped_recipes()[name].read_text().splitlines()[0]


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("train.epoch=3", "no key 'train.epoch'; did you mean 'train.epochs'?"),
        ("trian.epochs=3", "did you mean 'train'?"),
        ("train.flow.lrr=1", "did you mean 'train.flow.lr'?"),
        ("epochs=3", "did you mean 'train.epochs'?"),
        ("model.fusion=gate", "In model.fusion: There is no fusion 'gate'; did you mean 'gated'?"),
        ("flow.method=xyz", "use tvl1, tvl1-fast"),
        ("train.epochs=0", "train.epochs cannot be '0'"),
        ("train.lr=nan", "train.lr cannot be 'nan'"),
        ("train.workers=many", "train.workers cannot be 'many'"),
        ("model=3", "model is a section"),
        ("train.layers=0", "train.layers cannot be '0'; use all, head or a whole number above 0."),
        ("train.layer_decay=2", "train.layer_decay cannot be '2'"),
        ("train.l2=[]", "train.l2 cannot be []"),
        ("train.loss=focal", "'focal' is not an import path"),
        ("train.optimiser=lbfgs", "lbfgs fits only a linear head on a frozen backbone"),
        ("model.rgb.head=attention", "did you mean 'attentive'?"),
        ("model.fusion=no_such_module:Mine", "Could not import no_such_module:Mine"),
        ("model.fusion=json:Mine", "json has no 'Mine'"),
        ("flow.step=7", "flow.step must divide"),
        ("seed", "should be key=value"),
        ("sweep.space={model.dropuot: [0.1]}", "model.dropuot"),
        ("sweep.space={model.dropout: {low: 0, high: 2}}", "model.dropout cannot be 2"),
        ("sweep.space={model.width: {low: 64, high: 256}}", "set `whole: true`"),
        ("sweep.space={train.flow.lr: [0.1]}", "set sweep.mode=end_to_end"),
        ("study.variants={a: {model.fusoin: late}}", "did you mean 'model.fusion'?"),
        ("study={variants: {gated: {}}, baseline: gate}", "no variant; did you mean 'gated'?"),
        ("study={part: validation, variants: {a: {model.fusion: svm}}}", "cannot judge it"),
        ("study.variants={flow alone: {}}", "rename that variant"),
    ],
)
def test_a_mistake_exits_2_with_one_sentence(twostream, argument, message):
    ended = twostream("run", "hybrid", argument, "--json")
    assert (ended.status, ended.stdout, ended.stderr.count("\n")) == (2, "", 1)
    assert message in ended.stderr


def test_mistaken_names_and_folders_are_named(twostream, tmp_path):
    for folder in ("videos/run", "videos/walk"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "videos/run/a.mp4").touch()
    for arguments, message in [
        (["run", "quickstar"], "did you mean 'quickstart'?"),
        (["rnu", "quickstart"], "did you mean 'run'?"),
        (["run", "hybrid"], "Set data.videos"),
        (["run", "hybrid", f"data.videos={tmp_path}/video"], "did you mean 'videos'?"),
        (["run", "hybrid", f"data.videos={tmp_path}/videos"], "'walk'"),
        (["predict", tmp_path, tmp_path / "videos/run/a.mp4"], "no saved model"),
    ]:
        ended = twostream(*arguments)
        assert (ended.status, ended.stderr.count("\n")) == (2, 1), ended.stderr
        assert message in ended.stderr


def test_mistakes_that_would_cost_a_training_or_a_folder_are_found_first(
    twostream, tmp_path, monkeypatch
):
    for name in ("run/a", "run/b", "walk/c", "walk/d"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        write_video(tmp_path / f"{name}.mp4", panning(ord(name[-1]) - 90), 25)
    monkeypatch.chdir(tmp_path)  # so the first command leaves twostream-work among the classes
    assert (
        "validation videos"
        in twostream("run", "hybrid", "data.videos=.", "model.fusion=svm").stderr
    )
    assert "another folder" in twostream("extract", "hybrid", "data.videos=.", "store=.").stderr
    assert twostream("check", "hybrid", "data.videos=.", "--json").json["classes"] == [
        "run",
        "walk",
    ]


def test_help_and_recipe_mistakes_import_nothing_heavy():
    program = (
        "import sys; from twostream.cli import main; main(['run', 'hybrid', 'seed=x']);"
        "print(sorted({'numpy', 'torch', 'ray', 'mlflow', 'cv2', 'av'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def test_values_are_read_by_their_keys_type(tmp_path):
    (tmp_path / "mine.yaml").write_bytes(
        b"\xef\xbb\xbftrain:\r\n  lr: 1e-3\r\n  rgb: {lr: 2e-5}\r\n"
    )
    recipe = load_recipe(
        str(tmp_path / "mine.yaml"), ["data.videos=007", "output=a: b #c", "model.flow=null"]
    )
    assert (recipe.train.flow.lr, recipe.train.rgb.lr) == (0.001, 0.00002)
    assert (recipe.data.videos, recipe.output, recipe.model.flow) == ("007", "a: b #c", None)


def test_train_epochs_sets_both_streams_and_later_arguments_win():
    train = load_recipe("hybrid", ["train.epochs=3", "train.flow.epochs=5"]).train
    assert (train.rgb.epochs, train.flow.epochs, train.rgb.lr) == (3, 5, 1e-4)


def test_a_password_is_in_no_saved_form():
    recipe = load_recipe("hybrid", ["tracking.uri=postgresql://me:hunter2@db/mlflow"])
    assert "hunter2" in recipe.override({"seed": 1}).tracking.resolved_uri
    assert "hunter2" not in f"{recipe.flat()}{recipe.model_dump_json()}{recipe.without_secrets()}"


BOMB = "a: &a [1,1,1,1,1,1,1,1,1]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 9)}]\n"
    for old, new in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nseed: 2", "repeated or malformed key at line 2"),
        ("data:\n\tvideos: a", "line 2"),
        ("", "not a recipe"),
        ("a: " + "[" * 5000 + "]" * 5000, "nested more than 20"),
        ("a: &a [*a]", "nested more than 20"),
        (BOMB, "more than 20,000 values"),
        ("#" * 300_000, "larger than 256 KiB"),
        ("seed: !!python/name:os.getpid", "not valid YAML"),
    ],
    ids=range(8),
)
def test_malformed_and_outsized_files_are_refused(tmp_path, text, message):
    (tmp_path / "r.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_recipe(str(tmp_path / "r.yaml"))


KEYS = sorted(set(load_recipe("hybrid").flat()) | {"train", "model.flow", "sweep.space.a"})
VALUES = ["null", "[]", "{}", "[1]", "{1: 2}", "-1", "1e400", "[[]]", "", "true", "[2024-13-45]"]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.sampled_from(KEYS), st.sampled_from(VALUES) | st.text())
def test_any_override_gives_a_recipe_or_an_input_error(key, value):
    try:
        assert load_recipe("hybrid", [f"{key}={value}"]).train.rgb.epochs >= 1
    except InputError as error:
        assert str(error).endswith((".", "?"))


def test_one_key_of_a_section_leaves_the_others_at_their_documented_defaults():
    assert load_recipe("hybrid", ["train.validation.scale=1"]).train.validation.positions == 3


def test_a_dotted_key_in_a_file_is_told_to_nest(tmp_path):
    (tmp_path / "a.yaml").write_text("data.videos: here")
    with pytest.raises(InputError, match="put 'videos' under `data:`"):
        load_recipe(str(tmp_path / "a.yaml"))


@pytest.mark.parametrize(
    ("override", "optimiser"),
    [
        ("seed=0", "lbfgs"),
        ("train.rgb.lr=3e-3", "adamw"),
        ("train.rgb.layers=all", "adamw"),
        ("train.layers=1", "adamw"),
        ("model.rgb.head=attentive", "adamw"),
        ("train.rgb.extra_data=[{videos: more}]", "adamw"),
        ("train.rgb={layers: 4, lr: 1e-4, layer_decay: 0.75}", "adamw"),
    ],
)
@pytest.mark.parametrize("name", ["clips", "hybrid-cpu"])
def test_the_optimiser_follows_from_what_is_trained(name, override, optimiser):
    assert load_recipe(name, [override]).optimiser("rgb") == optimiser
