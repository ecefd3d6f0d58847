"""Flow computed inside the model, where the recognition loss can reach it."""

from torch import Tensor, nn

from twostream.models.backbones.adaptation import load_adapted
from twostream.models.stream_config import FlowStreamConfig


class FlowNetwork(nn.Module):
    takes_flow = False

    def __init__(self, config: FlowStreamConfig) -> None:
        from torchvision.models.optical_flow import raft_small  # It is slow to import.

        super().__init__()
        assert config.network is not None
        self.config, self.subtract_mean = config.network, config.subtract_mean
        self.raft = raft_small().requires_grad_(self.config.trainable)

    def forward(self, frames: Tensor) -> Tensor:
        """RGB from 0 to 1 [N,T+1,3,S,S] to flow in pixels [N,T,2,S,S]."""
        frames = frames * 2 - 1
        first, second = frames[:, :-1].flatten(0, 1), frames[:, 1:].flatten(0, 1)
        fields = self.raft(first, second, num_flow_updates=self.config.iterations)[-1]
        if self.subtract_mean:
            fields = fields - fields.mean((-2, -1), keepdim=True)
        return fields.unflatten(0, (frames.shape[0], -1))

    def load_pretrained(self) -> None:
        from torchvision.models.optical_flow import Raft_Small_Weights

        load_adapted(self.raft, Raft_Small_Weights.DEFAULT.get_state_dict(weights_only=True))

    def own_names(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        return {f"raft.{name}": tensor for name, tensor in weights.items()}
