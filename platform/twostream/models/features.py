"""What passes between the pieces of a model."""

from collections.abc import Mapping
from typing import NamedTuple

from torch import Tensor

Inputs = Mapping[str, Tensor]
"""Each stream's snippets, [B,K,T,C,S,S]."""


class Widths(NamedTuple):
    pooled: int
    token: int


class Features(NamedTuple):
    """What a stream makes of K snippets from each of B samples."""

    logits: Tensor  # [B,K,classes]
    pooled: Tensor  # [B,K,width]
    tokens: Tensor  # [B,K,P,token_width]; P is 0 where nothing needs them

    @property
    def widths(self) -> Widths:
        return Widths(self.pooled.shape[-1], self.tokens.shape[-1])


def scores_of(logits: Tensor) -> Features:
    """Logits [B,K,classes] with nothing behind them."""
    return Features(logits, logits[..., :0], logits[..., :0])
