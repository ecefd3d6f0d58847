"""One stream: normalisation, a backbone and a linear classifier."""

import torch
from torch import Tensor, nn

from twostream.models.backbones.base import Backbone
from twostream.models.backbones.build import build_backbone
from twostream.models.config import FlowStreamConfig, StreamConfig
from twostream.models.features import Features, Inputs
from twostream.models.flow_network import FlowNetwork
from twostream.sampling.snippets import Snippets


class Intake(nn.Module):
    """From snippets to what the backbone takes, with the K snippets folded into the batch."""

    mean: Tensor
    std: Tensor

    def __init__(self, config: StreamConfig, backbone: Backbone) -> None:
        super().__init__()
        self.takes_clips = backbone.takes_clips
        flow = config if isinstance(config, FlowStreamConfig) else None
        self.bound = flow.bound if flow else None
        self.flow_network = FlowNetwork(flow) if flow and flow.network else None
        mean, std = ((0.0,), (flow.unit,)) if flow else (backbone.mean, backbone.std)
        self.register_buffer("mean", torch.tensor(mean, dtype=torch.float32).view(-1, 1, 1))
        self.register_buffer("std", torch.tensor(std, dtype=torch.float32).view(-1, 1, 1))

    def forward(self, snippets: Tensor) -> Tensor:
        stacks = snippets.flatten(0, 1)  # [N,T,C,S,S]
        if self.flow_network:
            stacks = self.flow_network(stacks)
        if self.bound:
            stacks = stacks.clamp(-self.bound, self.bound).div_(self.std)
        else:
            stacks = (stacks - self.mean).div_(self.std)
        if self.takes_clips:
            return stacks.transpose(1, 2)  # [N,C,T,S,S]
        return stacks.flatten(1, 2)  # [N,T*C,S,S], x and y interleaved


class Stream(nn.Module):
    def __init__(self, name: str, config: StreamConfig, classes: int) -> None:
        super().__init__()
        self.name, self.config = name, config
        self.backbone = build_backbone(config)
        self.intake = Intake(config, self.backbone)
        self.dropout = nn.Dropout(config.dropout)
        self.head = nn.Linear(self.backbone.width, classes)
        nn.init.normal_(self.head.weight, std=0.01)

    def encode(self, inputs: Inputs, with_tokens: bool = False) -> Features:
        snippets = inputs[self.name]
        features = self.backbone.features(self.intake(snippets))
        pooled = self.backbone.pool(features)
        tokens = self.backbone.tokens(features)
        if not with_tokens:
            tokens = tokens.new_empty(tokens.shape[0], 0, tokens.shape[2])
        parts = self.head(self.dropout(pooled)), pooled, tokens
        return Features(*(part.unflatten(0, snippets.shape[:2]) for part in parts))

    def forward(self, inputs: Inputs) -> Tensor:
        """Logits [B,classes]: the consensus of the snippets."""
        return self.encode(inputs).logits.mean(1)


def blank_snippets(config: StreamConfig, videos: int = 1, snippets: int = 1) -> Tensor:
    """Zeros of the shape that the stream takes."""
    return torch.zeros(Snippets.empty(config.input, videos, snippets).levels.shape)
