"""One stream: normalisation, a backbone and a classifier."""

import math
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from twostream.models.backbones.build import build_backbone
from twostream.models.features import Features, Inputs, Widths
from twostream.models.heads import build_head
from twostream.models.intake import Intake
from twostream.models.stream_config import StreamConfig
from twostream.sampling.snippets import Snippets


class Encoder(nn.Module):
    """A stream without its classifier."""

    def __init__(self, name: str, config: StreamConfig, initialise: bool = True) -> None:
        """Without `initialise` it builds faster, and its weights must then be loaded."""
        super().__init__()
        self.name, self.config = name, config
        self.backbone = build_backbone(config, initialise)
        self.intake = Intake(config, self.backbone)
        self.widths = Widths(self.backbone.width, self.backbone.token_width)
        self._dtype: torch.dtype | None = None

    def infer_in(self, dtype: torch.dtype) -> None:
        """From now on, run the backbone in this precision. It can then no longer be trained."""
        if dtype != torch.float32 and not self.intake.flow_network:
            self._dtype = dtype
            for module in self.backbone.modules():  # Autocast would convert these on every call.
                if type(module) in (nn.Linear, nn.Conv2d):
                    module.to(dtype)

    def autocast(self, device: torch.device) -> AbstractContextManager:
        return torch.autocast(device.type, self._dtype) if self._dtype else nullcontext()

    def embed(self, inputs: Inputs, with_tokens: bool) -> tuple[Tensor, Tensor]:
        """Pooled features [B,K,width], and tokens [B,K,P,token_width] if they are wanted."""
        snippets = inputs[self.name]
        with self.autocast(snippets.device):
            features = self.backbone.features(self.intake(snippets))
            pooled = self.backbone.pool(features).float()
        if with_tokens:
            tokens = _at_most(self.config.tokens, self.backbone.tokens(features).float())
        else:
            tokens = pooled.new_empty(pooled.shape[0], 0, self.widths.token)
        return pooled.unflatten(0, snippets.shape[:2]), tokens.unflatten(0, snippets.shape[:2])


class Stream(Encoder):
    def __init__(
        self, name: str, config: StreamConfig, classes: int, initialise: bool = True
    ) -> None:
        super().__init__(name, config, initialise)
        self.dropout = nn.Dropout(config.dropout)
        self.head = build_head(config, self.widths, classes)

    def encode(self, inputs: Inputs, with_tokens: bool = False) -> Features:
        pooled, tokens = self.embed(inputs, with_tokens or self.config.head == "attentive")
        return Features(self.head(self.dropout(pooled), tokens), pooled, tokens)

    def forward(self, inputs: Inputs) -> Tensor:
        """Logits [B,classes]: the consensus of the snippets."""
        return self.encode(inputs).logits.mean(1)

    def towers(self) -> list[nn.Module]:
        """What `layers: head` freezes."""
        return [self.backbone]

    def rgb_weight(self) -> None:
        return None


def blank_snippets(config: StreamConfig, samples: int = 1, snippets: int = 1) -> Tensor:
    """Zeros of the shape that the stream takes."""
    return torch.zeros(Snippets.empty(config.input, samples, snippets).levels.shape)


def _at_most(count: int, tokens: Tensor) -> Tensor:
    """Tokens [N,P,width], with runs of neighbours averaged so that `count` or fewer remain."""
    if (run := math.ceil(tokens.shape[1] / count)) == 1:
        return tokens
    return F.avg_pool1d(tokens.mT, run, ceil_mode=True, count_include_pad=False).mT
