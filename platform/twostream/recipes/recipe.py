"""The typed recipe, and overriding its keys."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any, Self

from pydantic import Field, ValidationError, model_validator

from twostream.config import Config
from twostream.datasets.config import DataConfig
from twostream.errors import InputError
from twostream.events.config import EventsConfig
from twostream.extraction.config import ExtractConfig, StoredFlowConfig
from twostream.inference.config import EvaluateConfig
from twostream.models.config import ModelConfig
from twostream.plugins import is_import_path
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
    events: EventsConfig = EventsConfig()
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
        return build_space(self.sweep, self.model, given, self.data.events)

    def is_frozen(self, stream: str) -> bool:
        """Whether only the stream's head learns, so that its backbone's features can be cached."""
        phase, config = self.train.phase(stream), self.model.streams[stream]
        return phase.layers == "head" and not (phase.extra_data or getattr(config, "network", None))

    def optimiser(self, stream: str) -> str:
        """`auto` is L-BFGS for a frozen stream's linear head with no `lr` given, and else AdamW."""
        phase = self.train.phase(stream)
        if phase.optimiser != "auto":
            return phase.optimiser
        return (
            "lbfgs" if self._is_convex(stream) and "lr" not in phase.model_fields_set else "adamw"
        )

    def _is_convex(self, stream: str) -> bool:
        return self.is_frozen(stream) and self.model.streams[stream].head == "linear"

    @property
    def import_paths(self) -> list[str]:
        """Every plug-in that it may use."""
        searched = [*self.search_space().by_fusion, *(self.sweep.space or {}).values()]
        names = [
            name for each in searched for name in (each if isinstance(each, tuple) else [each])
        ]
        names += [*self.model.import_paths, *(self.train.phase(name).loss for name in PHASES)]
        return sorted({name for name in names if isinstance(name, str) and is_import_path(name)})

    @model_validator(mode="after")
    def _check_across_sections(self) -> Self:
        model = self.model
        if model.end_to_end and not model.fusion and self.sweep.mode == "cached":
            raise ValueError("model.end_to_end needs a model.fusion, or sweep.mode=end_to_end")
        for_clips = {
            "train.refit": self.train.refit,
            "model.end_to_end": model.end_to_end,
            "sweep.mode=end_to_end": self.sweep.mode == "end_to_end",
            "evaluate.probes": self.evaluate.probes,
            "an attentive head": any(each.head == "attentive" for each in model.streams.values()),
        }
        if self.data.events and (key := next(filter(for_clips.get, for_clips), None)):
            raise ValueError(f"{key} is for classifying, and data.events is set")
        if self.train.fused.extra_data or self.train.temporal.extra_data:
            raise ValueError("extra_data belongs under train.rgb or train.flow")
        for name in model.streams:
            if self.train.phase(name).optimiser == "lbfgs" and not self._is_convex(name):
                raise ValueError(
                    f"lbfgs fits only a linear head on a frozen backbone; "
                    f"set train.{name}.optimiser=adamw"
                )
        if model.flow and self.flow.step and model.flow.frames_per_field % self.flow.step:
            gap = model.flow.frames_per_field
            raise ValueError(f"flow.step must divide {gap}, the frames that a field spans")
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
        if isinstance(value, dict) and key not in ("space", "architecture"):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
