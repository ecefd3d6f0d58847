"""Models small enough to build many of, and inputs for any model."""

import torch
from torch import nn

from twostream.flow.config import FlowConfig
from twostream.models.card import ModelCard
from twostream.models.config import ModelConfig
from twostream.models.saved import save_model
from twostream.models.stream import blank_snippets
from twostream.models.two_stream import blank_model
from twostream.sampling.config import ViewsConfig
from twostream.storage import locate
from twostream.video.config import FrameConfig

STREAM = {"backbone": "test_resnet", "weights": "scratch", "size": 64}


def small_config(rgb=(), flow=(), **settings):
    flow = STREAM | {"length": 2} | dict(flow)
    return ModelConfig(rgb=STREAM | dict(rgb), flow=flow, **settings)


def small_model(classes=3, **settings):
    torch.manual_seed(0)
    return blank_model(small_config(**settings), classes).eval()


def random_inputs(config, videos=2):
    random = torch.Generator().manual_seed(1)
    return {
        name: blank_snippets(stream, videos, config.segments).uniform_(generator=random)
        for name, stream in config.streams.items()
    }


@torch.no_grad()
def as_if_trained(network):
    """Give every batch norm statistics and a scale of its own."""
    for norm in network.modules():
        if isinstance(norm, nn.BatchNorm2d):
            for tensor in (norm.running_var, norm.weight):
                tensor.uniform_(0.5, 1.5)
            for tensor in (norm.running_mean, norm.bias):
                tensor.normal_(std=0.1)
    return network


def save(model, folder, classes=None, trained_groups=(), **about):
    count = model.stream("rgb").head.out_features
    flow = FlowConfig(method="farneback")
    card = ModelCard(
        classes=classes or [f"class {number}" for number in range(count)],
        model=model.config,
        frames=FrameConfig(short_side=None),
        flow=flow,
        flow_identity=flow.identity(),
        views=ViewsConfig(positions=2),
        trained_groups=trained_groups,
        **about,
    )
    save_model(locate(folder), card, model.state_dict(), {})
    return locate(folder)


def parameters(*networks):
    return sum(each.numel() for network in networks for each in network.parameters())
