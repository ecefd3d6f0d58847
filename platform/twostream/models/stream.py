"""One stream: normalisation, a backbone and a linear classifier."""

import torch
from torch import Tensor, nn

from twostream.models.backbones.build import build_backbone
from twostream.models.features import Features, Inputs
from twostream.models.intake import Intake
from twostream.models.stream_config import StreamConfig
from twostream.sampling.snippets import Snippets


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
