"""The settings of snippets and views."""

from collections.abc import Iterable
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from twostream.config import Config
from twostream.datasets.sample import Sample
from twostream.store.layers import Source

Fraction = Annotated[float, Field(gt=0, le=1)]


class Example(NamedTuple):
    sample: Sample
    dataset: int = 0  # which of the task's datasets it comes from


def group_numbers(samples: Iterable[Sample]) -> list[int]:
    """Each sample's group, numbered in order of appearance, so that renaming changes nothing."""
    numbers: dict[str, int] = {}
    return [numbers.setdefault(sample.group, len(numbers)) for sample in samples]


class FrameInput(Config):
    """A snippet of `length` frames, `stride` apart, cropped and resized to `size` pixels.

    Frames are counted at the model's rate, whatever the video's.
    """

    size: int = Field(224, ge=8, le=1024)
    length: int = Field(1, ge=1, le=256)
    stride: int = Field(1, ge=1)
    spread: bool = False  # The frames are spread evenly over the whole sample instead.


class FlowInput(FrameInput):
    """The same of flow fields."""

    length: int = Field(10, ge=1, le=256)
    stacking: Literal["stack", "trajectory", "bidirectional"] = "stack"
    subtract_mean: bool = True
    gap: int | None = Field(None, ge=1)  # between a field's two frames; unset, the stride

    @property
    def frames_per_field(self) -> int:
        return self.gap or self.stride

    @model_validator(mode="after")
    def _check_stacking(self) -> Self:
        if self.stacking == "bidirectional" and self.length % 2:
            raise ValueError(f"bidirectional stacking needs an even length, not {self.length}")
        if self.stacking == "trajectory" and (self.stride != 1 or self.spread):
            raise ValueError("a trajectory follows neighbouring fields, so its stride must be 1")
        return self


def sources(snippet: FrameInput) -> tuple[Source, ...]:
    """The layers that a snippet is read from."""
    if not isinstance(snippet, FlowInput):
        return ("frames",)
    return ("forward", "backward") if snippet.stacking == "bidirectional" else ("forward",)


class AugmentConfig(Config):
    """The random crop and flip of a training sample."""

    flip: bool = False  # A flip is wrong wherever left and right are different classes.
    scale: tuple[Fraction, Fraction] = (0.66, 1.0)  # a crop's sides, over the frame's short side
    corners: bool = False  # crop only at the corners and the centre


class ViewsConfig(Config):
    """The fixed views whose scores are averaged: positions x crops x flips."""

    positions: int = Field(5, ge=1, le=1000)
    crops: int = Field(1, ge=1, le=25)  # 1: centre; 5: with the corners; else along the diagonal
    flip: bool = False
    scale: Fraction | None = 0.875  # None is the whole frame, squeezed to a square.

    @property
    def count(self) -> int:
        return self.positions * self.crops * (1 + self.flip)

    def __str__(self) -> str:
        return f"{self.positions} x {self.crops * (1 + self.flip)}"
