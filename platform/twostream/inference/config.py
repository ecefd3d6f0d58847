"""The `evaluate` section of a recipe."""

from typing import Literal

from twostream.sampling.config import ViewsConfig

Probe = Literal["shuffled_fields", "shuffled_frames", "recoloured"]


class EvaluateConfig(ViewsConfig):
    model: str | None = None  # a saved model to test instead of this recipe's own
    trust_code: bool = False  # whether that model may import the plug-ins that it names
    probes: tuple[Probe, ...] = ()

    @property
    def views(self) -> ViewsConfig:
        return ViewsConfig(**self.model_dump(include=set(ViewsConfig.model_fields)))
