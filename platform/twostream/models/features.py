"""What passes between the parts of a model."""

from collections.abc import Mapping
from typing import NamedTuple

from torch import Tensor

Inputs = Mapping[str, Tensor]
"""Each stream's snippets, [B,K,T,C,S,S]."""


class Features(NamedTuple):
    """What a stream makes of K snippets from each of B videos."""

    logits: Tensor  # [B,K,classes]
    pooled: Tensor  # [B,K,width]
    tokens: Tensor  # [B,K,P,token_width]; P is 0 where nothing needs them


def scores_of(logits: Tensor) -> Features:
    """Logits [B,K,classes] with nothing behind them."""
    return Features(logits, logits[..., :0], logits[..., :0])
