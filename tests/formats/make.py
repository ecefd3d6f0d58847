"""Writes a small store and model in today's formats, for every later release to open.

    python tests/formats/make.py FOLDER

Run it once for each new format, and never over an old folder.
"""

import json
import sys
import tempfile
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).parents[1]))

import twostream
from made_stores import extract_here
from twostream.models.card import ModelCard
from twostream.models.saved import save_model
from twostream.models.tensor_files import under, write_weights
from twostream.models.two_stream import blank_model
from twostream.recipes.recipe import Recipe
from twostream.storage import locate
from twostream.video.encode import write_video
from video_files import panning


def make(folder):
    folder.mkdir()
    write_video(folder / "right.mp4", panning(8, 24, 32), 25, lossless=True)
    with tempfile.TemporaryDirectory() as videos:
        (Path(videos) / "pan é.mp4").write_bytes((folder / "right.mp4").read_bytes())
        (Path(videos) / "empty.avi").touch()
        extract_here(videos, folder / "store", "block", ("forward", "backward"), step=2)

    stream = {"backbone": "grid", "weights": "scratch", "size": 16}
    flow = stream | {"length": 2, "stride": 2, "subtract_mean": False}
    rgb = stream | {"length": 2, "spread": True}
    model = {"rgb": rgb, "flow": flow, "width": 4, "objective": "multi_label"}
    settings = {"model.fusion": "cross_attention", "flow.method": "block", "data.short_side": None}
    recipe = Recipe.build({"model": model}, settings)
    card = ModelCard(
        classes=("a", "b", "c"),
        model=recipe.model,
        frames=recipe.data.frames,
        flow=recipe.flow,
        flow_identity=recipe.flow.identity(),
        flow_step=2,
        fps=50,
        thresholds=dict.fromkeys(("rgb", "flow", "fused"), (0.001, 0.999, 0.999)),
        views=recipe.evaluate.views,
        trained_groups=("a/1",),
    )
    torch.manual_seed(0)
    network = blank_model(recipe.model, 3)
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.15)
    weights, prefix = network.state_dict(), "streams.rgb.backbone."
    with tempfile.TemporaryDirectory() as backbones:
        write_weights(frozen := locate(backbones) / "rgb.safetensors", under(prefix, weights))
        rest = {name: each for name, each in weights.items() if not name.startswith(prefix)}
        save_model(locate(folder / "model"), card, rest, {"rgb": frozen})
    prediction = twostream.load_model(folder / "model").predict(folder / "right.mp4")
    del prediction["video"]
    (folder / "prediction.json").write_text(json.dumps(prediction, indent=2) + "\n")


if __name__ == "__main__":
    make(Path(sys.argv[1]))
