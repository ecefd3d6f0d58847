"""A stream's classifier, on top of its backbone."""

import torch
from torch import Tensor, nn

from twostream.models.attention import OneQueryAttention
from twostream.models.features import Widths
from twostream.models.stream_config import StreamConfig

_ATTENTION_WIDTH = 128


class LinearHead(nn.Linear):
    def __init__(self, widths: Widths, classes: int) -> None:
        super().__init__(widths.pooled, classes)
        nn.init.normal_(self.weight, std=0.01)

    def forward(self, pooled: Tensor, tokens: Tensor | None = None) -> Tensor:
        """[B,K,width] and [B,K,P,token_width] to logits [B,K,classes]."""
        return super().forward(pooled)


class AttentiveHead(LinearHead):
    """To the linear head's logits it adds those of the tokens that a learned query picks out."""

    def __init__(self, widths: Widths, classes: int) -> None:
        super().__init__(widths, classes)
        self.query = nn.Parameter(torch.randn(_ATTENTION_WIDTH))
        self.attention = OneQueryAttention(_ATTENTION_WIDTH, widths.token)
        self.attended = nn.Linear(_ATTENTION_WIDTH, classes, bias=False)
        nn.init.normal_(self.attended.weight, std=0.01)

    def forward(self, pooled: Tensor, tokens: Tensor | None = None) -> Tensor:
        query = self.query.expand(*pooled.shape[:-1], -1)
        return super().forward(pooled) + self.attended(self.attention(query, tokens))


CLASS_ROWS = ("weight", "bias", "attended.weight")
"""A head's tensors that have a row for each class."""


def build_head(config: StreamConfig, widths: Widths, classes: int) -> LinearHead:
    return (AttentiveHead if config.head == "attentive" else LinearHead)(widths, classes)
