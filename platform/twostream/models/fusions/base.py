from torch import Tensor, nn

from twostream.models.features import Features


class Fusion(nn.Module):
    """Turns what the two streams make of a video's snippets into one set of logits."""

    needs_tokens = False

    def forward(self, rgb: Features, flow: Features) -> Tensor:
        """[B,classes]"""
        raise NotImplementedError

    def rgb_weight(self) -> float | None:
        """The RGB stream's share, if the fusion has one number for it; flow has the rest."""
        return None
