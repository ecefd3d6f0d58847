import io

import numpy as np
import pytest
import torch
from PIL import Image

import twostream
from models.small import save, small_model
from twostream.inference.explain import explain, grad_cam
from twostream.inference.sheet import legible
from twostream.models.stream import Stream
from twostream.models.stream_config import StreamConfig
from video_files import panning


@pytest.mark.parametrize("head", ["linear", "attentive"])
@pytest.mark.parametrize("backbone", ["test_resnet", "test_vit"])
def test_the_heat_is_where_the_evidence_is(backbone, head):
    """A network that has learned to tell a red corner from a blue one should look at the corner."""
    torch.manual_seed(0)
    torch.set_num_threads(1)
    stream = Stream("rgb", StreamConfig(backbone=backbone, size=128, head=head), classes=2)

    def batch(count):
        images, labels = torch.rand(count, 1, 1, 3, 128, 128) * 0.2, torch.arange(count) % 2
        images[torch.arange(count), 0, 0, 2 * labels, :32, 96:] = 1
        return {"rgb": images}, labels

    optimiser = torch.optim.Adam(stream.parameters(), 2e-3)
    for _ in range(30):
        inputs, labels = batch(8)
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(stream(inputs), labels).backward()
        optimiser.step()
    ((heat,),) = grad_cam(stream.eval(), batch(1)[0], label=0)
    row, column = np.unravel_index(heat.argmax(), heat.shape)
    assert heat.max() == 1 and row < len(heat) / 2 <= column


def test_a_spread_snippet_has_a_tile_for_each_of_its_times(tmp_path):
    spread = {"spread": True, "pooling": "change", "length": 2}
    model = small_model(rgb=spread, flow=spread | {"stride": 4, "picture": True}, fusion="mean")
    predictor = twostream.load_model(str(save(model, tmp_path, fps=10)))
    clip = predictor.clip(np.stack(panning(41)), fps=10)

    tiles = explain(predictor.model, predictor.card, clip, predictor.views[:1], 0)

    # The first of two views looks an eighth and five eighths of the way through 4 seconds.
    assert [tile.when for tile in tiles["rgb"]] == ["0.50 s", "2.50 s"]
    assert [tile.when for tile in tiles["flow"]] == ["0.40 to 0.80 s", "2.20 to 2.60 s"]


@pytest.mark.filterwarnings("error:Glyph")
@pytest.mark.parametrize("name", ["跑步 달리기", "नमस्ते 🏃 \U0010fffd", "$x^$ a\tb"])
def test_no_class_name_is_drawn_as_boxes(tmp_path, name):
    model = small_model(classes=2, fusion="mean")
    predictor = twostream.load_model(str(save(model, tmp_path, [name, "b"])))

    png = predictor.explain(np.stack(panning(5)), name, fps=25)

    assert Image.open(io.BytesIO(png)).text["Title"] == f"Evidence for {name}"
    assert "?" not in legible(name)[0]


def test_letters_that_a_font_has_are_kept():
    assert legible("Café Прыжок άλμα") == ("Café Прыжок άλμα", ["DejaVu Sans"])
