"""The `train` section of a recipe."""

from typing import Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from twostream.config import Config
from twostream.datasets.config import DataConfig
from twostream.models.card import Precision
from twostream.plugins import is_import_path
from twostream.sampling.config import AugmentConfig, ViewsConfig

PHASES = ("rgb", "flow", "fused", "temporal")


class ExtraDataConfig(DataConfig):
    """Another dataset to learn from at the same time, through a classifier of its own."""

    store: str | None = None


class PhaseConfig(Config):
    """How one network is trained: a stream, or a fusion end to end."""

    epochs: int = Field(30, ge=1)
    min_epoch_samples: int = Field(0, ge=0)  # a smaller dataset is repeated within an epoch
    batch_size: int = Field(32, ge=1)  # over all workers
    optimiser: Literal["auto", "adamw", "sgd", "lbfgs"] = "auto"  # see `Recipe.optimiser`
    l2: tuple[PositiveFloat, ...] = Field(
        (300, 100, 30, 10, 3, 1), min_length=1
    )  # lbfgs tries each
    lr: float = Field(1e-3, gt=0)
    weight_decay: float = Field(0.05, ge=0)
    warmup: float = Field(0.1, ge=0, le=1)  # the share of steps before the cosine decay
    clip_norm: float | None = Field(None, gt=0)
    label_smoothing: float = Field(0, ge=0, lt=1)
    loss: str | None = None  # an import path; unset, the objective's log loss
    layers: Literal["all", "head"] | PositiveInt = "all"  # A number is that many last blocks.
    layer_decay: float = Field(1, gt=0, le=1)  # a block's learning rate, over the next block's
    gradient_checkpointing: bool = False
    partial_bn: bool = False  # freeze batch-norm statistics, but for each backbone's first
    balanced: bool = False  # draw every class equally often
    extra_data: tuple[ExtraDataConfig, ...] = ()

    @field_validator("loss")
    @classmethod
    def _check_loss(cls, path: str | None) -> str | None:
        if path is not None and not is_import_path(path):
            raise ValueError(f"{path!r} is not an import path such as my_package.losses:focal")
        return path


class TemporalPhaseConfig(PhaseConfig):
    """How the temporal networks of `events` are trained. A sample is a window."""

    epochs: int = Field(10, ge=1)
    min_epoch_samples: int = Field(400, ge=0)
    batch_size: int = Field(8, ge=1)
    lr: float = Field(3e-3, gt=0)


class ValidationConfig(ViewsConfig):
    positions: int = Field(3, ge=1, le=1000)


class TrainConfig(Config):
    """A key of `PhaseConfig` given directly under `train` sets it for every phase."""

    rgb: PhaseConfig = PhaseConfig()
    flow: PhaseConfig = PhaseConfig()
    fused: PhaseConfig = PhaseConfig()
    temporal: TemporalPhaseConfig = TemporalPhaseConfig()
    augment: AugmentConfig = AugmentConfig()
    validation: ValidationConfig = ValidationConfig()
    refit: bool = False  # train the final model again, on training plus validation
    precision: Precision = "auto"
    token_gb: float = Field(4, gt=0)  # the most that cached tokens may take
    sync_batch_norm: bool = False
    micro_batch: PositiveInt | None = None  # unset, as many samples as fit the device's memory
    workers: PositiveInt | tuple[PositiveInt, PositiveInt] | None = None  # or [fewest, most]
    cpus_per_worker: float | None = Field(None, gt=0)
    loaders: int | None = Field(None, ge=0)  # for each worker; unset, a GPU's spare CPUs, or none
    device: Literal["auto", "cpu", "cuda"] = "auto"
    compile: bool = False
    checkpoint_seconds: float = Field(30, ge=0)
    max_restarts: int = Field(3, ge=0)

    def phase(self, name: str) -> PhaseConfig:
        return getattr(self, name)

    @property
    def batch_norm_shards(self) -> int:
        """Among how many workers batch norm divides a batch.

        Unless the recipe fixes their number, they share their statistics, so that the weights do
        not depend on the cluster that happened to be there.
        """
        return self.workers if isinstance(self.workers, int) and not self.sync_batch_norm else 1

    @model_validator(mode="before")
    @classmethod
    def _spread_shared_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        shared = {key: given[key] for key in PhaseConfig.model_fields if key in given}
        own = {key: value for key, value in given.items() if key not in shared}
        for phase in PHASES:
            if phase == "fused" and shared.get("optimiser") == "lbfgs":
                del shared["optimiser"]  # It fits only a stream's head.
            if shared and isinstance(own.get(phase, {}), dict):
                own[phase] = shared | own.get(phase, {})
        return own


class HeadConfig(Config):
    """How a fusion is trained on cached features."""

    epochs: int = Field(8, ge=1)
    min_steps: int = Field(150, ge=1)
    batch_size: int = Field(32, ge=1)
    lr: float = Field(1e-3, gt=0)
    weight_decay: float = Field(0.05, ge=0)
    label_smoothing: float = Field(0.1, ge=0, lt=1)
