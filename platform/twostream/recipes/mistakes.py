"""One sentence for what is wrong with a recipe."""

import re
from collections.abc import Collection, Iterator
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from twostream.errors import did_you_mean
from twostream.redaction import redact
from twostream.training.config import PHASES, PhaseConfig


def describe(error: ValidationError, root: type[BaseModel], overridden: Collection[str]) -> str:
    problem = error.errors()[0]
    known = [*_keys(root), *(f"train.{key}" for key in PhaseConfig.model_fields)]
    # Besides keys, pydantic's path has places in lists and the names of a union's members.
    parts = [str(part) for part in problem["loc"] if not isinstance(part, int)]
    if problem["type"] != "extra_forbidden":
        parts = [part for part in parts if re.fullmatch(r"[\w.]+", part)]
    key = ".".join(parts)
    if (shared := re.sub(rf"^train\.({'|'.join(PHASES)})\.", "train.", key)) in overridden:
        key = shared
    value, message = problem["input"], problem["msg"].rstrip(".")

    match problem["type"]:
        case "extra_forbidden" if "." in parts[-1]:
            section, _, rest = parts[-1].partition(".")
            return (
                f"In a recipe file keys nest: put {rest!r} under `{section}:`, not {parts[-1]!r}."
            )
        case "extra_forbidden":
            return f"The recipe has no key {key!r}{_closest_key(key, known)}"
        case "literal_error":
            choices = re.findall(r"'([^']+)'", problem["ctx"]["expected"])
            hint = did_you_mean(str(value), choices).rstrip(".") or f"; use {', '.join(choices)}."
            if key.endswith(".layers") and hint.endswith("."):
                hint = hint.removesuffix(".") + " or a whole number above 0."
            return f"{key} cannot be {value!r}{hint}"
        case "value_error":
            cause = str(problem["ctx"]["error"]).rstrip(".")
            return f"In {key or 'the recipe'}: {cause}{'' if cause.endswith('?') else '.'}"
        case "model_type":
            return redact(f"{key} is a section with keys of its own, so it cannot be {value!r}.")
        case "int_from_float":
            return f"{key} takes whole numbers only; in a range, set `whole: true`."
        case "missing":
            return f"{key} must be set."
    return redact(f"{key} cannot be {value!r}: {message[0].lower()}{message[1:]}.")


def _closest_key(key: str, known: list[str]) -> str:
    """The same name in another section, or else a like name in this one."""
    section, _, name = key.rpartition(".")
    elsewhere = [each for each in known if each.rpartition(".")[2] == name]
    if elsewhere and did_you_mean(key, elsewhere) != ".":
        return did_you_mean(key, elsewhere)
    siblings = [each.rpartition(".")[2] for each in known if each.rpartition(".")[0] == section]
    return did_you_mean(name, siblings).replace(
        "mean '", f"mean '{section}." if section else "mean '"
    )


def _keys(model: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in model.model_fields.items():
        yield prefix + name
        kind: Any
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from _keys(kind, f"{prefix}{name}.")
