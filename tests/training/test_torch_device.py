import pytest
import torch

from twostream.errors import InputError
from twostream.torch_device import choose_device


@pytest.fixture
def old_card(monkeypatch):
    """Torch calls it available, and then has no kernel for it."""

    def launch(*_, **__):
        raise torch.AcceleratorError("CUDA error: no kernel image is available\nSearch for it.")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", launch)


def test_a_card_that_runs_no_kernel_is_left_or_refused(old_card, caplog):
    assert choose_device(None) == choose_device("cpu") == torch.device("cpu")
    assert caplog.messages == [
        "The GPU is not used, because torch says: CUDA error: no kernel image is available."
    ]
    with pytest.raises(InputError, match=r"^The device is cuda:1, but torch says: CUDA error: no"):
        choose_device("cuda:1")


def test_having_no_gpu_is_no_news(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    assert choose_device("auto") == torch.device("cpu")
    assert not caplog.messages
