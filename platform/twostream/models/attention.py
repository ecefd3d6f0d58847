"""Attention that pools a stream's tokens."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class OneQueryAttention(nn.Module):
    """Multi-head attention for a single query.

    The key and value projections are applied to the query and to the result instead of to every
    token. That is the same function, at a small share of the arithmetic.
    """

    def __init__(self, width: int, token_width: int) -> None:
        super().__init__()
        self.heads = math.gcd(width, 4)
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(token_width, width, bias=False)
        self.value = nn.Linear(token_width, width, bias=False)
        self.out = nn.Linear(width, width)

    def forward(self, query: Tensor, tokens: Tensor) -> Tensor:
        """[B,K,width] and [B,K,P,token_width] to [B,K,width]."""
        tokens = F.layer_norm(tokens, tokens.shape[-1:])
        by_head = (self.heads, -1)
        asked = self.query(query).unflatten(-1, by_head)  # [B,K,heads,d]
        probes = torch.einsum("bkhd,hdt->bkht", asked, self.key.weight.unflatten(0, by_head))
        attention = (probes @ tokens.mT / math.sqrt(asked.shape[-1])).softmax(-1)  # [B,K,heads,P]
        values = self.value.weight.unflatten(0, by_head)
        return self.out(torch.einsum("bkht,hdt->bkhd", attention @ tokens, values).flatten(-2))
