"""From a batch of snippets to what a backbone takes."""

import torch
from torch import Tensor, nn

from twostream.models.backbones.base import Backbone
from twostream.models.flow_network import FlowNetwork
from twostream.models.stream_config import FlowStreamConfig, StreamConfig


class Intake(nn.Module):
    """Normalises snippets [B,K,T,C,S,S], and folds each sample's K snippets into the batch."""

    mean: Tensor
    std: Tensor

    def __init__(self, config: StreamConfig, backbone: Backbone) -> None:
        super().__init__()
        self.takes_clips = backbone.takes_clips
        flow = config if isinstance(config, FlowStreamConfig) else None
        self.bound = flow.bound if flow else None
        self.picture = bool(flow and flow.picture)
        self.flow_network = FlowNetwork(flow) if flow and flow.network else None
        mean, std = backbone.mean, backbone.std
        if flow and not flow.picture:
            mean, std = (0.0,), (flow.unit,)
        self.register_buffer("mean", torch.tensor(mean, dtype=torch.float32).view(-1, 1, 1))
        self.register_buffer("std", torch.tensor(std, dtype=torch.float32).view(-1, 1, 1))

    def forward(self, snippets: Tensor) -> Tensor:
        stacks = snippets.flatten(0, 1)  # [N,T,C,S,S]
        if self.flow_network:
            stacks = self.flow_network(stacks)
        if self.bound is None:
            stacks = stacks - self.mean
        elif self.picture:
            stacks = picture_flow(stacks, self.bound) - self.mean
        else:
            stacks = stacks.clamp(-self.bound, self.bound)
        stacks = stacks.div_(self.std)
        if self.takes_clips:
            return stacks.transpose(1, 2)  # [N,C,T,S,S]
        return stacks.flatten(1, 2)  # [N,T*C,S,S], x and y interleaved


def picture_flow(fields: Tensor, bound: float) -> Tensor:
    """Fields [N,T,2,S,S] as RGB from 0 to 1 [N,T,3,S,S]. Hue is direction, and still is white.

    Saturation is speed over `bound`. The scale is fixed, so that slow and fast motion look unlike.
    """
    x, y = fields.unbind(2)
    speed = (x * x + y * y + 1e-20).sqrt()[:, :, None]
    # Red, green and blue are the direction's components along three axes, 120 degrees apart.
    components = torch.stack([x, 0.866 * y - 0.5 * x, -0.866 * y - 0.5 * x], dim=2)
    hue = (0.5 + components / speed).clamp(0, 1)
    return 1 - (speed / bound).clamp(max=1) * (1 - hue)
