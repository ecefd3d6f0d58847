"""The networks that find events: from a recording's dense features to each step's logits."""

from collections.abc import Iterable, Iterator, Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from twostream.events.config import EventsConfig
from twostream.models.config import ModelConfig
from twostream.models.fusions.scores import combine_scores
from twostream.models.stream import Encoder
from twostream.objectives import MULTI_LABEL

Widths = Mapping[str, int]
"""Of each stream's features, in the order in which a step's features join them."""


class TemporalNetwork(nn.Module):
    """Residual dilated convolutions, as in one stage of MS-TCN.

    It reads the features of the stream that it is named after, or as "fused" those of both.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, widths: Widths, classes: int, config: EventsConfig) -> None:
        super().__init__()
        total, width = sum(widths.values()), config.width
        self._columns = {
            "rgb": slice(0, widths["rgb"]),
            "flow": slice(widths["rgb"], total),
            "fused": slice(0, total),
        }[name]
        self._dropout, self._reach = config.dropout, config.reach
        self.register_buffer("mean", torch.zeros(total))
        self.register_buffer("std", torch.ones(total))
        self.project = nn.Linear(self._columns.stop - self._columns.start, width)
        self.layers = nn.ModuleList(
            nn.Sequential(
                nn.Conv1d(width, width, 3, padding=2**depth, dilation=2**depth),
                nn.ReLU(),
                nn.Conv1d(width, width, 1),
                nn.Dropout1d(config.dropout),
            )
            for depth in range(config.layers)
        )
        self.head = nn.Linear(width, classes)

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """Features [B,T,D] to logits [B,T,classes]."""
        own = self._columns
        features = (inputs["features"][..., own] - self.mean[own]) / self.std[own]
        # Neighbouring steps are nearly alike, so a feature is dropped for the whole window.
        kept = F.dropout(torch.ones_like(features[:, :1]), self._dropout, self.training)
        hidden = self.project(features * kept).mT  # [B,width,T]
        for layer in self.layers:
            hidden = hidden + layer(hidden)
        return self.head(hidden.mT)

    def towers(self) -> list[nn.Module]:
        return []

    def rgb_weight(self) -> None:
        return None


class TemporalNetworks(nn.ModuleDict):
    """For each name, the networks of all folds, whose logits are averaged."""

    def __init__(
        self, names: Iterable[str], folds: int, widths: Widths, classes: int, config: EventsConfig
    ) -> None:
        super().__init__()
        for name in names:
            self[name] = nn.ModuleList(
                TemporalNetwork(name, widths, classes, config) for _ in range(folds)
            )
        self._reach = config.reach
        self.eval()

    @torch.no_grad()
    def logits(self, chunks: Iterable[Tensor]) -> dict[str, Tensor]:
        """[T,classes] under each name, from a recording's features, a chunk [t,D] at a time."""
        parts: dict[str, list[Tensor]] = {name: [] for name in self}
        for stretch in _in_context(chunks, self._reach):
            for name, folds in self.items():
                each = torch.cat([net({"features": stretch[None]}) for net in folds.children()])
                parts[name].append(each[:, self._reach : -self._reach].mean(0).cpu())
        return {name: torch.cat(own) for name, own in parts.items()}


class EventModel(nn.Module):
    def __init__(self, config: ModelConfig, events: EventsConfig, folds: int, classes: int) -> None:
        """Its weights are not initialised, and must be loaded."""
        super().__init__()
        encoders = {n: Encoder(n, each, initialise=False) for n, each in config.streams.items()}
        widths = {name: encoder.widths.pooled for name, encoder in encoders.items()}
        self.streams = nn.ModuleDict(encoders)
        self.temporal = TemporalNetworks(config.temporal_networks, folds, widths, classes, events)


def with_fusion(config: ModelConfig, logits: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The streams' logits [T,classes] and, if there are two, those of the fusion as "fused"."""
    own = {name: logits[name] for name in config.temporal_networks}
    if config.flow and "fused" not in own:
        both = torch.stack([own["rgb"], own["flow"]], dim=1)
        weights = torch.tensor([config.rgb_weight, 1 - config.rgb_weight])
        own["fused"] = combine_scores(both, weights, config.combine, MULTI_LABEL)
    return own


def _in_context(chunks: Iterable[Tensor], reach: int) -> Iterator[Tensor]:
    """Every step once, in stretches with `reach` more steps at each end. The ends repeat."""
    held = None
    for chunk in chunks:
        held = torch.cat([chunk[:1].expand(reach, -1) if held is None else held, chunk])
        if len(held) > 2 * reach:
            yield held
            held = held[-2 * reach :]
    assert held is not None
    yield torch.cat([held, held[-1:].expand(reach, -1)])
