"""A saved model as one ONNX graph, from snippets to probabilities."""

import json
import logging
import warnings
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn

from twostream.errors import InputError
from twostream.models.card import ModelCard, read_card
from twostream.models.saved import read_model
from twostream.models.stream import blank_snippets
from twostream.models.two_stream import TwoStreamModel
from twostream.objectives import OBJECTIVES
from twostream.sampling.config import FlowInput, FrameInput
from twostream.sampling.views import fixed_views
from twostream.storage import Location
from twostream.store import codec

_PREPROCESSING_FORMAT = 1  # Raise it whenever the manual's script has to change with it.


class _Probabilities(nn.Module):
    def __init__(self, model: TwoStreamModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, *snippets: Tensor) -> tuple[Tensor, ...]:
        scores = self.model(dict(zip(self.model.config.streams, snippets, strict=True)))
        return tuple(
            OBJECTIVES[self.model.config.objective].probabilities(each)
            for each in (
                scores.get("fused", scores["rgb"]),
                *(scores[name] for name in self.model.config.streams),
            )
        )


def export_onnx(folder: Location, file: Location, trust_code: bool = False) -> None:
    """Inputs are [videos,views,T,C,S,S], with any number of videos and of views."""
    if read_card(folder).events:
        raise InputError(
            f"The model at {folder} finds events, and only a classifier can be exported to ONNX; "
            "use `twostream detect` or `twostream watch`, or serve it."
        )
    if not find_spec("onnxscript"):
        raise InputError("ONNX export needs the `onnx` extra: pip install '.[onnx]'.")
    from onnxscript import optimizer

    model, card = read_model(folder, trust_code)
    streams, group = card.model.streams, card.model.snippets_per_view
    examples = tuple(blank_snippets(config, 2, 2 * group) for config in streams.values())
    free = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _Probabilities(model).eval(),
            examples,
            input_names=list(streams),
            output_names=["probabilities", *(f"{name}_probabilities" for name in streams)],
            dynamic_shapes=(tuple(free for _ in streams),),
            verbose=False,
            optimize=False,  # It would take the tiny terms that prevent 0 / 0 for zeros.
        )
    assert program is not None
    optimizer.fold_constants(program.model)
    optimizer.remove_unused_nodes(program.model)
    metadata = program.model.metadata_props
    metadata["classes"], metadata["objective"] = json.dumps(card.classes), card.model.objective
    if thresholds := card.thresholds.get("fused", card.thresholds.get("rgb")):
        metadata["thresholds"] = json.dumps(thresholds)
    metadata["preprocessing"] = json.dumps(_preprocessing(card))
    with file.writing() as path:
        path.write_bytes(program.model_proto.SerializeToString())


def _preprocessing(card: ModelCard) -> dict[str, Any]:
    """All that leads from a video to the graph's inputs. docs/deploying.md explains each key."""
    flow = {**(card.flow_identity or {}), "step": card.flow_step}
    return {
        "format": _PREPROCESSING_FORMAT,
        "short_side": card.frames.short_side,
        "resample_fps": card.frames.fps,
        "fps": card.fps,
        "jpeg_quality": codec.FRAME_QUALITY,
        "flow": flow if "forward" in card.model.sources else None,
        "crop_scale": card.views.scale,
        "views": [
            {"moment": view.moment, "x": view.crop.x, "y": view.crop.y, "flip": view.flip}
            for view in fixed_views(card.views, card.model.snippets_per_view)
        ],
        "inputs": {name: _input(snippet) for name, snippet in card.model.inputs.items()},
    }


def _input(snippet: FrameInput) -> dict[str, Any]:
    if isinstance(snippet, FlowInput):
        return {"kind": "fields", **snippet.model_dump(), "gap": snippet.frames_per_field}
    return {"kind": "frames", **snippet.model_dump()}
