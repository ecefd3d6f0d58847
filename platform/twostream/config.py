"""The base of every part's settings, and the hash by which finished work is known."""

import hashlib

from pydantic import BaseModel, ConfigDict
from pydantic_core import to_json


class Config(BaseModel):
    """Immutable settings that refuse unknown keys.

    A module that defines one imports nothing heavy, so that a recipe is checked at once.
    """

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )


def fingerprint(*parts: object) -> str:
    """A short, stable hash of configs, dataclasses and plain values."""
    return hashlib.sha256(to_json(parts)).hexdigest()[:16]
