"""A store's layers: the frames once, and one more for each flow recipe and direction."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, Self

from pydantic import Field

from twostream.config import Config, fingerprint

Direction = Literal["forward", "backward"]
Source = Literal["frames"] | Direction
FlowIdentity = dict[str, str | int | float | bool | None]


class Layer(Config):
    """Row t holds frame t, or the field from frame t to t+1 (backward: from t+1 to t).

    With a step, only the rows that it divides hold a field. That field spans `step` frames, or as
    many as the video has left, and the other rows are empty.
    """

    flow: FlowIdentity | None = None  # None for the frames
    direction: Direction = "forward"
    step: int = Field(default=1, ge=1)

    @classmethod
    def of_flow(
        cls, identity: FlowIdentity, direction: Direction = "forward", step: int = 1
    ) -> Self:
        return cls(flow=dict(sorted(identity.items())), direction=direction, step=step)

    @property
    def name(self) -> str:
        return "frames" if self.flow is None else _name(self.direction, self.step, **self.flow)

    def __hash__(self) -> int:
        return hash(self.name)


FRAMES = Layer()


def flow_layers(
    identity: FlowIdentity, sources: Iterable[Source], step: int = 1
) -> dict[Source, Layer]:
    """A layer for each direction among the sources."""
    return {
        source: Layer.of_flow(identity, source, step) for source in sources if source != "frames"
    }


@lru_cache(typed=True)  # Every read of a row asks for its layer's name.
def _name(direction: Direction, step: int, /, **flow: object) -> str:
    name = f"flow-{flow['method']}-{direction}-{fingerprint(flow)[:8]}"
    return name if step == 1 else f"{name}-step{step}"
