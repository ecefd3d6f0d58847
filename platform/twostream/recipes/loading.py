"""Finding a recipe, reading its YAML, and laying `key=value` arguments over it."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel

from twostream.errors import InputError, did_you_mean
from twostream.models.fusion_specs import fusion_spec
from twostream.recipes.recipe import Recipe
from twostream.redaction import redact
from twostream.search.config import Params, Range
from twostream.storage import Location, locate

MAX_BYTES, MAX_DEPTH, MAX_VALUES = 2**18, 20, 20_000


def shipped_recipes() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    # A wheel has them inside the package; a checkout, and a job submitted from one, beside it.
    folders = (package / "configs", package.parents[1] / "configs", Path("configs"))
    folder = next((each for each in folders if (each / "quickstart.yaml").is_file()), folders[0])
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def load_recipe(name: str, overrides: Params | Sequence[str] = ()) -> Recipe:
    """A shipped recipe or a YAML file, checked. Overrides are values by key, or `key=value`."""
    file = _find(name)
    if file.size() > MAX_BYTES:
        raise InputError(f"{name} is larger than {MAX_BYTES // 1024} KiB, so it is not a recipe.")
    given = _parse(file.read_bytes(), name)
    if not isinstance(given, dict):
        raise InputError(f"{name} is not a recipe: it should hold keys such as `data:`.")
    overrides = overrides if isinstance(overrides, dict) else parse_overrides(overrides)
    recipe = Recipe.build({"name": Path(file.name).stem} | _tidied(given, Recipe), overrides)
    _check_what_it_will_try(recipe)
    return recipe


def _tidied(given: dict[str, Any], section: type[BaseModel]) -> dict[str, Any]:
    """Without the sections whose keys are all commented out, which YAML reads as null."""
    tidy = dict(given)
    for name, field in section.model_fields.items():
        if not isinstance(field.default, BaseModel) or name not in given:
            continue
        if isinstance(given[name], dict):
            tidy[name] = _tidied(given[name], type(field.default))
        elif given[name] is None and field.annotation is type(field.default):  # It is not optional.
            del tidy[name]
    return tidy


def _find(name: str) -> Location:
    shipped = shipped_recipes()
    if name in shipped:
        return locate(shipped[name])
    if not locate(name).is_file():
        hint = did_you_mean(name, shipped).rstrip(".") or f"; ours are {', '.join(shipped)}."
        raise InputError(f"There is no recipe or file called {name!r}{hint}")
    return locate(name)


def parse_overrides(arguments: Sequence[str]) -> Params:
    overrides: Params = {}
    for argument in arguments:
        key, equals, text = argument.partition("=")
        if not (key and equals):
            raise InputError(f"{redact(argument)!r} should be key=value, as in train.epochs=3.")
        overrides.pop(key, None)  # the last one counts, in its own place in the order
        # Anything else stays text for its key's type to read, so a folder called 007 is not 7.
        is_yaml = text == "null" or text[:1] + text[-1:] in ("[]", "{}")
        overrides[key] = _parse(text, key) if is_yaml else text
    return overrides


def _check_what_it_will_try(recipe: Recipe) -> None:
    """A mistake in a search space or a variant should not wait for its turn to be found."""
    for fusion, dimensions in recipe.search_space().by_fusion.items():
        override = recipe.override if recipe.sweep.mode == "cached" else recipe.for_whole_training
        pinned = override({"model.fusion": fusion})
        for key, dimension in dimensions.items():
            ends = (dimension.low, dimension.high) if isinstance(dimension, Range) else dimension
            if isinstance(dimension, Range) and not dimension.whole:
                ends = (*ends, dimension.low + (dimension.high - dimension.low) / math.pi)
            for value in ends:
                pinned.override({key: value})
    study = recipe.study
    for variant in study.variants.values() or [{}]:
        for fusion in (recipe.override(variant) if variant else recipe).search_space().by_fusion:
            is_unfair = fusion_spec(fusion).learns_on == "validation"
            if is_unfair and (study.part, study.measure) == ("validation", "fused"):
                raise InputError(
                    f"{fusion} is fitted on the validation videos, so study.part=validation "
                    "cannot judge it; a sweep can, by cross-validation."
                )


def _parse(text: bytes | str, where: str) -> Any:
    try:
        _check_shape(yaml.compose(text, yaml.SafeLoader), where)
        return yaml.safe_load(text)
    except InputError:
        raise
    except ValueError as error:  # such as a date that does not exist
        raise InputError(f"{where} has a value that YAML cannot read: {error}.") from None
    except RecursionError:
        raise InputError(f"{where} is nested more than {MAX_DEPTH} deep.") from None
    except yaml.MarkedYAMLError as error:
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{where} is not valid YAML{line}: {error.problem}.") from None
    except yaml.YAMLError:
        raise InputError(f"{where} is not UTF-8 text; save it as UTF-8.") from None


def _check_shape(root: yaml.Node | None, where: str) -> None:
    """Counts values with aliases expanded, and refuses a repeated key, which YAML would drop."""
    waiting = [(root, 0)]
    for _ in range(MAX_VALUES):
        if not waiting:
            return
        node, depth = waiting.pop()
        if depth > MAX_DEPTH:
            raise InputError(f"{where} is nested more than {MAX_DEPTH} deep.")
        if isinstance(node, yaml.SequenceNode):
            waiting += [(child, depth + 1) for child in node.value]
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for key, child in node.value:
                line = key.start_mark.line + 1
                if not isinstance(key, yaml.ScalarNode) or key.value in seen:
                    raise InputError(f"{where} has a repeated or malformed key at line {line}.")
                seen.add(key.value)
                waiting.append((child, depth + 1))
    raise InputError(f"{where} has more than {MAX_VALUES:,} values, so it is not a recipe.")
