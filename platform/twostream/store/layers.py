"""A store's layers: the frames once, and one more for each flow recipe and direction."""

from collections.abc import Iterable
from typing import Literal, Self

from twostream.config import Config, fingerprint

Direction = Literal["forward", "backward"]
Source = Literal["frames"] | Direction
FlowIdentity = dict[str, str | int | float | bool | None]


class Layer(Config):
    """Row t holds frame t, or the field from frame t to t+1 (backward: from t+1 to t)."""

    flow: FlowIdentity | None = None  # None for the frames
    direction: Direction = "forward"

    @classmethod
    def of_flow(cls, identity: FlowIdentity, direction: Direction = "forward") -> Self:
        return cls(flow=dict(sorted(identity.items())), direction=direction)

    @property
    def name(self) -> str:
        if self.flow is None:
            return "frames"
        return f"flow-{self.flow['method']}-{self.direction}-{fingerprint(self.flow)[:8]}"

    def __hash__(self) -> int:
        return hash(self.name)


FRAMES = Layer()


def flow_layers(identity: FlowIdentity, sources: Iterable[Source]) -> dict[Source, Layer]:
    """A layer for each direction among the sources."""
    return {source: Layer.of_flow(identity, source) for source in sources if source != "frames"}
