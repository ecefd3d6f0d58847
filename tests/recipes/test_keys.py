"""Every key is explained, the manual has its true default, and a printed recipe is the same one.

Run this file to write the manual's tables again.
"""

import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from twostream.recipes.keys import as_yaml, general_name, meanings, written_out
from twostream.recipes.loading import load_recipe, shipped_recipes
from twostream.recipes.recipe import Recipe

MANUAL = Path(__file__).parents[2] / "docs/recipes.md"
# These sections are null by default, and have keys of their own once they are there.
OPTIONAL_SECTIONS = {"data.generate": {}, "model.flow.network": {}}


def defaults(section, prefix=""):
    values = section.model_dump(mode="json")
    for name, value in section:
        if isinstance(value, BaseModel):
            yield from defaults(value, f"{prefix}{name}.")
        else:
            yield prefix + name, values[name]


def manual_with_true_tables():
    """Each table of keys follows a comment that names its section."""
    every_key = dict(defaults(Recipe.build({}, OPTIONAL_SECTIONS))) | dict(defaults(Recipe()))
    by_name = {name: {} for name in meanings()}
    for key, value in every_key.items():
        assert general_name(key) in by_name, f"recipes/keys.yaml does not explain {key}."
        by_name[general_name(key)].setdefault(f"`{as_yaml(value)}`", key)
    tables = {}
    for name, values in by_name.items():
        usual, *others = values or [""]
        default = "; ".join([usual, *(f"{v} for {values[v].split('.')[1]}" for v in others)])
        section = name.partition(".")[0] if "." in name else "top"
        row = f"| `{name}` | {default * (name != 'name')} | {meanings()[name]} |\n"
        tables[section] = tables.get(section, "| Key | Default | Meaning |\n|---|---|---|\n") + row
    text = re.sub(
        r"<!-- keys: (\w+) -->\n(\|.*\n)*",
        lambda found: f"<!-- keys: {found[1]} -->\n{tables.pop(found[1])}",
        MANUAL.read_text(),
    )
    assert not tables, f"The manual has no table for {list(tables)}."
    return text


def test_the_manual_has_every_key_with_its_true_default():
    assert MANUAL.read_text() == manual_with_true_tables(), f"Run `python {__file__}`."


def test_no_key_is_explained_that_is_gone():
    keys = [key for key, _ in defaults(Recipe.build({}, OPTIONAL_SECTIONS))]
    sections = [key.rpartition(".")[0] for key in keys]
    assert set(meanings()) <= set(map(general_name, keys + sections))


def reloaded(text, folder):
    (folder / "mine.yaml").write_text(text, encoding="utf-8")
    return load_recipe(str(folder / "mine.yaml"))


def set_keys(section, prefix=""):
    for name, value in section:
        if isinstance(value, BaseModel):
            yield from set_keys(value, f"{prefix}{name}.")
        elif name in section.model_fields_set:
            yield prefix + name


@pytest.mark.parametrize(
    "arguments",
    [
        *([name] for name in shipped_recipes()),
        ["clips", "train.rgb.lr=1e-3", "data.max_bad_fraction=0.05", "model.rgb_weight=0.5"],
        ["hybrid", "model.flow={}", "data.generate={}", "train.rgb.extra_data=[{videos: more}]"],
        ["hybrid", "model.flow=null", "train.workers=[1, 4]"],
    ],
    ids=" ".join,
)
def test_a_printed_recipe_is_the_same_recipe(twostream, tmp_path, arguments):
    recipe = load_recipe(arguments[0], arguments[1:])
    printed = reloaded(twostream("recipe", *arguments).stdout, tmp_path)
    assert printed.model_dump_json() == recipe.model_dump_json()
    assert list(set_keys(printed)) == list(set_keys(recipe))
    assert printed.search_space() == recipe.search_space()
    assert printed.optimiser("rgb") == recipe.optimiser("rgb")


def test_a_printed_recipe_has_every_key_and_each_can_be_uncommented(twostream, tmp_path):
    text = re.sub(r"(?m)^( *)# (\w+: )", r"\1\2", twostream("recipe", "events").stdout)
    recipe, uncommented = load_recipe("events"), reloaded(text, tmp_path)
    assert dict(defaults(uncommented)) == dict(defaults(recipe))
    assert list(set_keys(uncommented)) == [key for key, _ in defaults(recipe)]


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.text(min_size=1) | st.sampled_from(["007", "a: b #c", "null", "x\ny", "跳舞, ]"]))
def test_any_folder_name_survives_printing(tmp_path_factory, name):
    text = written_out(Recipe.build({"name": "mine"}, {"data.videos": name}))
    assert reloaded(text, tmp_path_factory.getbasetemp()).data.videos == name


def test_a_printed_recipe_has_no_password(twostream):
    for options in ([], ["--json"]):
        printed = twostream("recipe", "clips", "tracking.uri=http://me:hunter2@host", *options)
        assert "http://***@host" in printed.stdout and "hunter2" not in printed.stdout


def test_help_lists_every_recipe_and_only_real_keys(capsys):
    from twostream.cli import main

    with pytest.raises(SystemExit):
        main(["run", "--help"])
    recipes, keys = capsys.readouterr().out.partition("\nrecipes:")[2].split("usual keys:")
    names = re.findall(r"(?m)^  (\S+)  ", recipes)
    assert names[:2] == ["clips", "events"] and sorted(names) == sorted(shipped_recipes())
    usual = re.findall(r"(?m)^  (\S+=\S+)", keys.replace("=N ", "=2 "))
    assert len(usual) > 4 and load_recipe("hybrid", usual).train.flow.epochs == 2


if __name__ == "__main__":
    MANUAL.write_text(manual_with_true_tables())
