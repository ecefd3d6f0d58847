"""A saved model as one ONNX graph, from snippets to probabilities."""

import json
import logging
import warnings
from importlib.util import find_spec

import torch
from torch import Tensor, nn

from twostream.errors import InputError
from twostream.models.saved import read_model
from twostream.models.stream import blank_snippets
from twostream.models.two_stream import TwoStreamModel
from twostream.objectives import OBJECTIVES
from twostream.storage import Location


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
    if not find_spec("onnxscript"):
        raise InputError("ONNX export needs the `onnx` extra: pip install '.[onnx]'.")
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
        )
    assert program is not None
    metadata = program.model.metadata_props
    metadata["classes"], metadata["objective"] = json.dumps(card.classes), card.model.objective
    if thresholds := card.thresholds.get("fused", card.thresholds.get("rgb")):
        metadata["thresholds"] = json.dumps(thresholds)
    with file.writing() as path:
        path.write_bytes(program.model_proto.SerializeToString())
