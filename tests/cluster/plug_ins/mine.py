"""A user's own backbone, fusion and loss, which only the driver can find."""

from torch import nn
from torch.nn import functional as F

from twostream import Backbone, FeatureFusion


class Net(Backbone):
    width = token_width = 8

    def __init__(self, channels):
        super().__init__()
        self.trunk = nn.Sequential(nn.Conv2d(channels, 8, 4, stride=4), nn.ReLU())
        self.neck = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())


class Sum(FeatureFusion):
    def __init__(self, config, rgb, flow, classes):
        super().__init__(config, rgb, flow)
        self.head = nn.Linear(self.common_width(), classes)

    def join(self, r, f, rgb_tokens, flow_tokens):
        return r + f


def loss(logits, targets):
    return F.cross_entropy(logits, targets, reduction="none")
