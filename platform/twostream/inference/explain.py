"""Grad-CAM (Selvaraju et al. 2017): where each stream finds its evidence for a class."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple, TypeVar

import cv2
import numpy as np
import torch
from torch import Tensor

from twostream.errors import InputError, did_you_mean
from twostream.flow.colour import colour_flow
from twostream.models.backbones.video import VideoBackbone
from twostream.models.card import ModelCard
from twostream.models.features import Inputs
from twostream.models.stream import Stream
from twostream.models.two_stream import TwoStreamModel
from twostream.sampling.clip import Clip
from twostream.sampling.config import FlowInput, FrameInput
from twostream.sampling.snippets import read_snippets, values
from twostream.sampling.timing import Timing
from twostream.sampling.views import View

_MOST_VIEWS, _MOST_COLUMNS, _TILE = 5, 8, 224

T = TypeVar("T")


class Tile(NamedTuple):
    picture: np.ndarray  # RGB [_TILE,_TILE,3]
    evidence: np.ndarray  # the same under its heat
    when: str


def explanation(
    model: TwoStreamModel, card: ModelCard, clip: Clip, views: Sequence[View], label: str
) -> bytes:
    """A PNG with, for each stream, a row of its inputs over time and a row of their evidence."""
    from twostream.inference.sheet import Row, draw_sheet  # Matplotlib is slow to import.

    if label not in card.classes:
        raise InputError(f"The model has no class {label!r}{did_you_mean(label, card.classes)}")
    rows = []
    for name, tiles in explain(model, card, clip, views, card.classes.index(label)).items():
        pictures, evidence, times = zip(*tiles, strict=True)
        stream = {"rgb": "RGB", "flow": "Flow"}[name]
        rows += [Row(f"{stream} input", pictures, times), Row(f"{stream} evidence", evidence, ())]
    return draw_sheet("Evidence for ", label, rows)


def explain(
    model: TwoStreamModel, card: ModelCard, clip: Clip, views: Sequence[View], label: int
) -> dict[str, list[Tile]]:
    """Each stream's tiles: one for a view or, where the backbone keeps time apart, for a step."""
    centred = [view for view in views if view.crop == views[0].crop and not view.flip]
    shown = _evenly(sorted(centred, key=lambda view: view.moment), _MOST_VIEWS)
    inputs = values(
        read_snippets(clip, model.config.inputs, shown), next(model.parameters()).device
    )
    tiles: dict[str, list[Tile]] = {name: [] for name in inputs}
    for name, snippet in model.config.inputs.items():
        heat, snippets = grad_cam(model.stream(name), inputs, label), inputs[name][0].cpu()
        spans = [_spans(clip.timing, snippet, view.moment) for view in shown]
        parts = np.array_split(np.arange(snippet.length), heat.shape[1])
        places = [(k, t) for k in range(len(shown)) for t in range(len(parts)) if len(parts[t])]
        places.sort(key=lambda place: spans[place[0]][parts[place[1]]].mean())
        for k, t in _evenly(places, _MOST_COLUMNS):
            part = parts[t] if isinstance(snippet, FlowInput) else parts[t][[len(parts[t]) // 2]]
            picture, when = _picture(snippets[k, part]), _when(spans[k][part], card.fps)
            tiles[name].append(Tile(picture, _overlay(picture, heat[k, t]), when))
    return tiles


@torch.enable_grad()
def grad_cam(stream: Stream, inputs: Inputs, label: int) -> np.ndarray:
    """Heat from 0 to 1, [K,t,h,w]. Only a video backbone has more than one time step."""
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

    def on_grid(layer: Tensor) -> Tensor:
        """[K,D,t,h,w]"""
        if isinstance(backbone, VideoBackbone):
            return backbone.volume(layer)
        return backbone.grid(layer)[:, :, None]

    def gradient_on_grid(value: Tensor, layer: Tensor) -> Tensor:
        (gradient,) = torch.autograd.grad(value, layer, retain_graph=True, materialize_grads=True)
        return on_grid(gradient)

    # A transformer that reads only its class token gives its last patch tokens no gradient, so
    # take the last layer of that shape whose positions do count in the pooled features.
    for layer in _of_shape([features, *reversed(outputs)], features.shape):
        if gradient_on_grid(pooled.square().sum(), layer).any():
            grid = gradient_on_grid(score, layer)
            heat = (grid.mean((3, 4), keepdim=True) * on_grid(layer)).sum(1).relu().detach()
            return (heat / heat.max().clamp(min=1e-12)).float().cpu().numpy()
    return np.zeros((len(images), 1, 1, 1), np.float32)


def _of_shape(outputs: Sequence[object], shape: torch.Size) -> Iterator[Tensor]:
    return (
        out
        for out in outputs
        if isinstance(out, Tensor) and out.shape == shape and out.requires_grad
    )


def _evenly(items: Sequence[T], most: int) -> list[T]:
    return [items[at] for at in np.unique(np.linspace(0, len(items) - 1, most).round().astype(int))]


def _spans(timing: Timing, snippet: FrameInput, moment: float) -> np.ndarray:
    """[T,2]: when each of a snippet's frames or fields begins and ends, in the model's frames."""
    if isinstance(snippet, FlowInput):
        motions = timing.motions(snippet, moment)
        return timing.times[[(min(m.rows), timing.field_end(max(m.rows))) for m in motions]]
    return timing.times[[(row, row) for row in timing.frames(snippet, moment)]]


def _when(spans: np.ndarray, fps: float | None) -> str:
    ends = np.unique([spans.min(), spans.max()])
    if fps is None:
        return "frame " + " to ".join(f"{end:.0f}" for end in ends)
    return " to ".join(f"{end / fps:.2f}" for end in ends) + " s"


def _picture(snippet: Tensor) -> np.ndarray:
    """[T,C,S,S] as RGB: its one frame, or its mean field."""
    if snippet.shape[1] == 2:
        picture = colour_flow(snippet.mean(0).permute(1, 2, 0).numpy())
    else:
        picture = (snippet[0].permute(1, 2, 0) * 255).round().byte().numpy()
    return cv2.resize(picture, (_TILE, _TILE))


def _overlay(picture: np.ndarray, heat: np.ndarray) -> np.ndarray:
    levels = (cv2.resize(heat, (_TILE, _TILE)) * 255).astype(np.uint8)
    colours = cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO)[..., ::-1]
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)[..., None]
    return (0.6 * colours + 0.4 * grey).astype(np.uint8)
