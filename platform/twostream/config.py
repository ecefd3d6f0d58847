"""The base of all settings, and the hash that names a result."""

import hashlib
from typing import Any

from pydantic import BaseModel, ConfigDict
from pydantic_core import to_json


class Config(BaseModel):
    """Immutable settings that refuse unknown keys.

    A module that defines one imports nothing heavy, so that a recipe is checked at once.
    """

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    def changed(self, *, without: tuple[str, ...] = ()) -> dict[str, Any]:
        """The settings that differ from their defaults, for the identity of a result.

        A setting that is added later then invalidates nothing until somebody uses it.
        """
        return _sorted(self.model_dump(mode="json", exclude_defaults=True, exclude=set(without)))


def fingerprint(*values: object) -> str:
    """A short, stable hash of plain values."""
    return hashlib.sha256(to_json(values)).hexdigest()[:16]


def _sorted(settings: dict[str, Any]) -> dict[str, Any]:
    return {k: _sorted(v) if isinstance(v, dict) else v for k, v in sorted(settings.items())}
