"""The typed recipe, and overriding its keys."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any, Self

from pydantic import Field, ValidationError, model_validator

from twostream.config import Config
from twostream.datasets.config import DataConfig
from twostream.errors import InputError
from twostream.extraction.config import ExtractConfig, StoredFlowConfig
from twostream.inference.config import EvaluateConfig
from twostream.models.config import ModelConfig
from twostream.recipes.mistakes import describe
from twostream.search.config import Params, StudyConfig, SweepConfig
from twostream.search.space import Space, build_space
from twostream.tracking.config import TrackingConfig
from twostream.training.config import PHASES, PhaseConfig, TrainConfig


class Recipe(Config):
    name: str = Field("recipe", min_length=1, max_length=100)
    seed: int = Field(0, ge=0, lt=2**31)
    store: str | None = Field(None, min_length=1)
    output: str | None = Field(None, min_length=1)
    data: DataConfig = DataConfig()
    flow: StoredFlowConfig = StoredFlowConfig()
    extract: ExtractConfig = ExtractConfig()
    model: ModelConfig = ModelConfig()
    train: TrainConfig = TrainConfig()
    sweep: SweepConfig = SweepConfig()
    evaluate: EvaluateConfig = EvaluateConfig()
    study: StudyConfig = StudyConfig()
    tracking: TrackingConfig = TrackingConfig()

    @classmethod
    def build(cls, given: Mapping[str, Any], overrides: Params) -> Self:
        """From nested values, with dotted keys laid over them in order."""
        nested = deepcopy(dict(given))
        for key, value in overrides.items():
            for each in _spread(key):
                _assign(nested, each, deepcopy(value))
        try:
            return cls.model_validate(nested)
        except ValidationError as error:
            raise InputError(describe(error, cls, overrides)) from None

    def override(self, overrides: Params) -> Self:
        return self.build(self.model_dump(exclude_unset=True), overrides)

    def for_whole_training(self, params: Params) -> Self:
        """The recipe of one end-to-end trial."""
        return self.override(params | {"model.end_to_end": self.model.flow is not None})

    def without_secrets(self) -> Self:
        """For workers, which never talk to MLflow."""
        return self.override({"tracking": {}})

    def flat(self) -> Params:
        """Every setting by its dotted key, without secrets."""
        return dict(_flatten(self.model_dump(mode="json", exclude={"study"})))

    def search_space(self) -> Space:
        given = dict(_flatten(self.model_dump(exclude_unset=True)))
        return build_space(self.sweep, self.model, given)

    @model_validator(mode="after")
    def _check_across_parts(self) -> Self:
        model = self.model
        if model.end_to_end and not model.fusion and self.sweep.mode == "cached":
            raise ValueError("model.end_to_end needs a model.fusion, or sweep.mode=end_to_end")
        if self.train.fused.extra_data:
            raise ValueError("extra_data belongs under train.rgb or train.flow")
        if self.data.generate and (self.data.splits or self.data.videos):
            raise ValueError(
                "data.generate makes videos of its own; set data.generate=null to use yours"
            )
        return self


def _spread(key: str) -> list[str]:
    """`train.epochs` stands for every phase's epochs."""
    section, _, rest = key.partition(".")
    if section == "train" and rest in PhaseConfig.model_fields:
        return [f"train.{phase}.{rest}" for phase in PHASES]
    return [key]


def _assign(nested: dict[str, Any], key: str, value: Any) -> None:
    # The keys inside sweep.space have dots of their own.
    *sections, last = key.split(".", 2 if key.startswith("sweep.space.") else -1)
    for section in sections:
        if not isinstance(nested.get(section), dict):
            nested[section] = {}
        nested = nested[section]
    nested[last] = value


def _flatten(nested: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in nested.items():
        if isinstance(value, dict) and key != "space":
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
