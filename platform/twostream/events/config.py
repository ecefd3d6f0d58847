"""The `events` section of a recipe, which applies where `data.events` is set."""

from pydantic import Field

from twostream.config import Config

DECODING_KEYS = ("threshold", "switch_cost", "min_duration")


class EventsConfig(Config):
    step: float = Field(0.32, ge=0.01, le=60)  # seconds from one feature vector to the next
    folds: int = Field(5, ge=2, le=20)  # for cross-validation, where recordings are few

    # The temporal networks
    window: int = Field(96, ge=2, le=100_000)  # steps in a training sample
    width: int = Field(48, ge=1, le=4096)
    layers: int = Field(6, ge=1, le=14)  # each doubles how far a network sees
    dropout: float = Field(0.3, ge=0, lt=1)

    # From scores to events. The sweep chooses those that a recipe does not set.
    threshold: float = Field(0.3, gt=0, lt=1)  # the probability above which a class is present
    switch_cost: float = Field(2, ge=0)  # the log-odds that a start or an end must be worth
    min_duration: float = Field(1, ge=0)  # seconds; at most half of the class's median duration

    @property
    def reach(self) -> int:
        """How many steps a temporal network sees to either side."""
        return 2**self.layers - 1


class ClassTraits(Config):
    """What the training events show of one class."""

    median_seconds: float  # 0 if its events are points
    overlaps: bool  # whether it happens at the same time as other classes
