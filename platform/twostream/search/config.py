from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from twostream.config import Config
from twostream.errors import InputError, did_you_mean
from twostream.training.config import HeadConfig

Params = dict[str, Any]
"""Values by dotted recipe key."""

ALONE = {"rgb": "RGB alone", "flow": "flow alone"}
"""The rows that every study has, by stream."""


class Range(Config):
    low: float
    high: float
    log: bool = False
    whole: bool = False  # only whole numbers

    @model_validator(mode="after")
    def _check_ends(self) -> Self:
        if self.low > self.high or (self.log and self.low <= 0):
            raise ValueError("a range needs low <= high, and low > 0 on a log scale")
        return self


Choices = Annotated[tuple[str | bool | int | float | None, ...], Field(min_length=1)]
Dimension = Annotated[
    Annotated[Range, Tag("<range>")] | Annotated[Choices, Tag("<choices>")],
    Discriminator(lambda given: "<range>" if isinstance(given, dict | Range) else "<choices>"),
]


class SweepConfig(Config):
    mode: Literal["cached", "end_to_end"] = "cached"
    trials: int = Field(40, ge=1, le=100_000)
    space: dict[str, Dimension] | None = None  # by recipe key; unset, the mode's default
    views: int = Field(4, ge=1, le=100)  # cached of each video
    head: HeadConfig = HeadConfig()
    grace_epochs: int = Field(1, ge=1)  # before ASHA may stop an end-to-end trial


class StudyConfig(Config):
    """Variants x seeds x splits. A variant is a set of overrides."""

    variants: dict[str, Params] = Field(default_factory=dict)
    measure: Literal["rgb", "flow", "fused"] = "fused"  # a variant without flow counts with RGB
    seeds: tuple[int, ...] = Field((0, 1, 2), min_length=1)
    splits: tuple[int, ...] | None = None  # unset, the recipe's own
    part: Literal["test", "validation"] = "test"  # a study that will choose must use validation
    baseline: str | None = None  # a variant; unset, the better single stream

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if taken := sorted(self.variants.keys() & set(ALONE.values())):
            raise InputError(f"Every study has the row {taken[0]!r}; rename that variant.")
        if self.baseline not in (None, *self.variants):
            hint = did_you_mean(str(self.baseline), self.variants)
            raise InputError(f"study.baseline is {self.baseline!r}, which is no variant{hint}")
        return self
