"""Grad-CAM (Selvaraju et al. 2017): where each stream finds its evidence for a class."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack

import cv2
import numpy as np
import torch
from torch import Tensor

from twostream.flow.colour import colour_flow
from twostream.models.card import ModelCard
from twostream.models.features import Inputs
from twostream.models.stream import Stream
from twostream.models.two_stream import TwoStreamModel
from twostream.sampling.clip import Clip
from twostream.sampling.snippets import read_snippets, values
from twostream.sampling.views import View

_MOST_VIEWS, _TILE = 5, 224


def explain(model: TwoStreamModel, clip: Clip, views: Sequence[View], label: int) -> np.ndarray:
    """For each stream, a row of its inputs over time and a row of the evidence in them."""
    centred = [view for view in views if view.crop == views[0].crop and not view.flip]
    centred.sort(key=lambda view: view.moment)
    shown = [
        centred[at] for at in np.unique(np.linspace(0, len(centred) - 1, _MOST_VIEWS).astype(int))
    ]
    inputs = values(
        read_snippets(clip, model.config.inputs, shown), next(model.parameters()).device
    )
    rows = []
    for name, snippets in inputs.items():
        pictures = [_picture(snippet) for snippet in snippets[0].cpu()]
        heat = grad_cam(model.stream(name), inputs, label)
        rows += [np.hstack(pictures), np.hstack(list(map(_overlay, pictures, heat)))]
    return np.vstack(rows)


@torch.enable_grad()
def grad_cam(stream: Stream, inputs: Inputs, label: int) -> np.ndarray:
    """Heat from 0 to 1, [K,h,w]."""
    backbone = stream.backbone
    images = stream.intake(inputs[stream.name]).detach().requires_grad_()
    outputs: list[Tensor] = []
    with ExitStack() as hooks, stream.autocast(images.device):
        for module in backbone.modules():
            hooks.enter_context(
                module.register_forward_hook(lambda _, __, out: outputs.append(out))
            )
        features = backbone.features(images)
        pooled, tokens = backbone.pool(features), backbone.tokens(features)
    score = stream.head(pooled.float()[None], tokens.float()[None])[..., label].sum()

    def gradient_on_grid(value: Tensor, layer: Tensor) -> Tensor:
        (gradient,) = torch.autograd.grad(value, layer, retain_graph=True, materialize_grads=True)
        return backbone.grid(gradient)

    # A transformer that reads only its class token gives its last patch tokens no gradient, so
    # take the last layer of that shape whose positions do count in the pooled features.
    for layer in _of_shape([features, *reversed(outputs)], features.shape):
        if gradient_on_grid(pooled.square().sum(), layer).any():
            grid = gradient_on_grid(score, layer)
            heat = (grid.mean((2, 3), keepdim=True) * backbone.grid(layer)).sum(1).relu().detach()
            return (heat / heat.max().clamp(min=1e-12)).float().cpu().numpy()
    return np.zeros((len(images), 1, 1), np.float32)


def _of_shape(outputs: Sequence[object], shape: torch.Size) -> Iterator[Tensor]:
    return (
        out
        for out in outputs
        if isinstance(out, Tensor) and out.shape == shape and out.requires_grad
    )


def _picture(snippet: Tensor) -> np.ndarray:
    """[T,C,S,S] as RGB: the middle frame, or the mean field."""
    if snippet.shape[1] == 2:
        picture = colour_flow(snippet.mean(0).permute(1, 2, 0).numpy())
    else:
        picture = (snippet[len(snippet) // 2].permute(1, 2, 0) * 255).round().byte().numpy()
    return cv2.resize(picture, (_TILE, _TILE))


def _overlay(picture: np.ndarray, heat: np.ndarray) -> np.ndarray:
    levels = (cv2.resize(heat, (_TILE, _TILE)) * 255).astype(np.uint8)
    colours = cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO)[..., ::-1]
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)[..., None]
    return (0.6 * colours + 0.4 * grey).astype(np.uint8)


def explanation(
    model: TwoStreamModel, card: ModelCard, clip: Clip, views: Sequence[View], label: str
) -> bytes:
    """The picture as a PNG."""
    picture = explain(model, clip, views, card.classes.index(label))
    return cv2.imencode(".png", picture[..., ::-1])[1].tobytes()
