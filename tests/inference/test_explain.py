import numpy as np
import pytest
import torch

from twostream.inference.explain import grad_cam
from twostream.models.stream import Stream
from twostream.models.stream_config import StreamConfig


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
    (heat,) = grad_cam(stream.eval(), batch(1)[0], label=0)
    row, column = np.unravel_index(heat.argmax(), heat.shape)
    assert heat.max() == 1 and row < len(heat) / 2 <= column
