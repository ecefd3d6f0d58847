"""The `data` section of a recipe."""

from typing import Literal

from pydantic import Field

from twostream.config import Config
from twostream.video.config import FrameConfig


class SquaresConfig(Config):
    """The moving squares, a dataset that is generated instead of downloaded."""

    train_clips: int = Field(default=100, ge=1, le=100_000)
    """Clips a class, before validation is carved out of them."""

    test_clips: int = Field(default=50, ge=1, le=100_000)

    seed: int = Field(default=0, ge=0)

    equal_luma: bool = True
    """Red and green are equally bright, so that grey flow cannot tell them apart."""


class RecordingsConfig(Config):
    """Long recordings of a square, which are generated instead if `data.events` is set."""

    recordings: int = Field(default=10, ge=1, le=10_000)

    seconds: float = Field(default=30, ge=25, le=100_000)
    """The length of each. The least leaves room for an event of every class."""

    fps: float = Field(default=25, ge=5, le=240)

    overlap: bool = False
    """Whether the square may change its colour and move at the same time."""

    flashes: bool = False
    """Whether to add a class of point events."""

    seed: int = Field(default=0, ge=0)


class GenerateConfig(RecordingsConfig, SquaresConfig):
    """The keys of both generated datasets."""


class DataConfig(FrameConfig):
    videos: str | None = Field(default=None, min_length=1)
    """A folder or `s3://` prefix, with one subfolder a class unless `splits` says otherwise."""

    splits: str | None = Field(default=None, min_length=1)
    """A list, a table or an annotation program's export, or a folder of them."""

    split: int = Field(default=1, ge=1)
    """Which of the lists' numbered splits; without lists, which random one."""

    split_seed: int = Field(default=0, ge=0)
    """The only seed that moves videos between the subsets."""

    events: bool = False
    """Whether to find the listed spans in whole recordings, instead of classifying each."""

    time_unit: Literal["seconds", "milliseconds", "frames"] | None = None
    """The unit of bare numbers in start and end columns whose names state none."""

    annotation_fps: float | None = Field(default=None, ge=0.001, le=1000)
    """The rate at which the lists count frames. None means each video's own frames."""

    multi_label: bool | None = None
    """Whether a sample may have several labels. None decides by what the lists hold."""

    max_bad_fraction: float = Field(default=0.05, ge=0, le=1)
    """The share of unusable videos above which a job stops. Unless it is set, one is allowed."""

    validation_fraction: float = Field(default=0.2, ge=0, lt=1)
    """The share of each class's training groups that is held out, unless the lists name some."""

    test_fraction: float = Field(default=0.2, ge=0, lt=1)
    """The share of each class's groups that is tested on, when nothing names a test subset."""

    test_group: int | None = Field(default=None, ge=0)
    """Test on the videos with this group number in every class, as UCF11 and UCF50 do."""

    generate: GenerateConfig | None = None

    @property
    def frames(self) -> FrameConfig:
        return FrameConfig(short_side=self.short_side, fps=self.fps)
