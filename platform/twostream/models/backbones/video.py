"""Backbones that keep their time steps apart, and the pooling that makes use of that."""

import torch
from torch import Tensor

from twostream.models.backbones.base import Backbone


class VideoBackbone(Backbone):
    takes_clips = True
    step_width: int
    _pools_change = False

    def volume(self, features: Tensor) -> Tensor:
        """The patches, [N,token_width,t,h,w]."""
        return features

    def summary(self, features: Tensor) -> Tensor:
        """The model's own feature of the whole clip, [N,width]."""
        return self.volume(features).mean((2, 3, 4))

    def steps(self, features: Tensor) -> Tensor:
        """A feature of each time step, [N,t,step_width]."""
        return self.volume(features).mean((3, 4)).mT

    def grid(self, features: Tensor) -> Tensor:
        return self.volume(features).mean(2)

    def use_change_pooling(self) -> None:
        self._pools_change = True
        self.width = 2 * (self.step_width + self.token_width)

    def pool(self, features: Tensor) -> Tensor:
        if not self._pools_change:
            return self.summary(features)
        steps, volume = self.steps(features).float(), self.volume(features).float()
        return start_and_end(torch.cat([steps, changing_patches(volume)], dim=2))


def changing_patches(volume: Tensor) -> Tensor:
    """[N,D,t,h,w] to [N,t,D]: a mean over places, weighted by their squared variance over time.

    A small actor in a large, still room would otherwise be lost in the mean.
    """
    variance = (volume - volume.mean(2, keepdim=True)).square().mean((1, 2), keepdim=True)
    weights = variance.square() + 1e-16  # In a clip where nothing changes, all places count alike.
    return ((volume * weights).sum((3, 4)) / weights.sum((3, 4))).mT


def start_and_end(steps: Tensor) -> Tensor:
    """[N,t,D] to [N,2*D]: the two ends of a straight line fitted to each feature over time.

    A mean would not tell sitting down from standing up. The mean and the slope would, but a head
    that standardises its input would then magnify a slope that is only noise.
    """
    count = steps.shape[1]
    time = (2 * torch.arange(count, device=steps.device) + 1) / count - 1  # The clip is -1 to 1.
    slope = (steps * time[:, None]).sum(1) / time.square().sum().clamp(min=1e-6)
    return torch.cat([steps.mean(1) - slope, steps.mean(1) + slope], dim=1)
