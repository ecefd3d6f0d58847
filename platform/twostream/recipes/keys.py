"""Every key of a recipe, with what it means, and a recipe written out with all of them."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import NoneType
from typing import Any, get_args

import yaml
from pydantic import BaseModel

from twostream.recipes.recipe import Recipe
from twostream.training.config import PHASES

_MEANING_COLUMN = 38
_PREFACE = """\
# To run it: twostream run FILE
# A key behind a # is at its default. To change it, take the # away. Setting some keys has a meaning
# even at the default: the sweep searches only those that the recipe leaves unset."""


@cache
def meanings() -> dict[str, str]:
    return yaml.safe_load(Path(__file__).with_name("keys.yaml").read_bytes())


def general_name(key: str) -> str:
    """Keys that both streams or all phases have are explained once."""
    if key in meanings():
        return key
    key = re.sub(r"^model\.(rgb|flow)\.", "model.STREAM.", key)
    return re.sub(rf"^train\.({'|'.join(PHASES)})\.", "train.PHASE.", key)


def as_yaml(value: Any) -> str:
    """On one line."""
    options: Any = {"default_flow_style": True, "allow_unicode": True, "sort_keys": False}
    text = yaml.safe_dump([value], width=2**30, **options)
    if len(text.splitlines()) > 1:  # Only double quotes can escape a line break.
        text = yaml.safe_dump([value], width=2**30, default_style='"', **options)
    return text.strip()[1:-1]


def written_out(recipe: Recipe) -> str:
    """The keys that it leaves unset are comments, so the text loads as the very same recipe."""
    given = recipe.model_dump(mode="json", exclude_unset=True)
    return "\n".join([_PREFACE, "", *_lines(recipe, given, "")])


def _lines(section: BaseModel, given: dict[str, Any], prefix: str) -> Iterator[str]:
    indent, values = "  " * prefix.count("."), section.model_dump(mode="json")
    for name, value in section:
        meaning = meanings().get(general_name(prefix + name))
        if isinstance(value, BaseModel):
            yield from [""] * (not prefix)
            yield _with_meaning(f"{indent}{name}:", meaning)
            may_be_null = NoneType in get_args(type(section).model_fields[name].annotation)
            if may_be_null and not given.get(name):
                yield f"{indent}  <<: {{}}  # With nothing under it, this section would be null."
            yield from _lines(value, given.get(name, {}), f"{prefix}{name}.")
        elif name in given:
            yield _with_meaning(f"{indent}{name}: {as_yaml(given[name])}", meaning)
        else:
            yield _with_meaning(f"{indent}# {name}: {as_yaml(values[name])}", meaning)


def _with_meaning(line: str, meaning: str | None) -> str:
    return f"{line:{_MEANING_COLUMN}}  # {meaning}" if meaning else line
