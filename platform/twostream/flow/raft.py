"""RAFT (Teed and Deng 2020), from torchvision."""

import io
import pickle
import threading

import numpy as np
import torch
from torchvision.models.optical_flow import Raft_Large_Weights, raft_large, raft_small

from twostream.errors import InputError
from twostream.flow.classical import pad_to
from twostream.flow.config import FlowConfig
from twostream.torch_device import choose_device

_STRIDE, _MIN_SIDE = 8, 128  # what the network's four-level correlation pyramid needs
# It compares every eighth pixel with every other: 1080p takes 5.6 GB, and 4K would take 90.
_MAX_PIXELS = 1920 * 1088
# Named, not DEFAULT, so that a new torchvision cannot change stored fields.
_HUB_WEIGHTS = Raft_Large_Weights.C_T_SKHT_V2


class Raft:
    """Maps two uint8 frames, grey or RGB, to a field [H,W,2]."""

    def __init__(self, config: FlowConfig) -> None:
        self._device = choose_device(config.device, "flow.device")
        content = config.read_weights()
        network = _download() if content is None else _load(content, config)
        self._network = network.eval().to(self._device)
        self._lock = threading.Lock()  # the network keeps a pair's correlations in itself

    def __call__(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        height, width = first.shape[:2]
        if height * width > _MAX_PIXELS:
            raise InputError(f"raft takes frames up to the area of 1080p, not {width}x{height}.")
        with self._lock, torch.inference_mode():
            field = self._network(self._prepare(first), self._prepare(second))[-1]  # [1,2,H,W]
        return field[0, :, :height, :width].permute(1, 2, 0).cpu().numpy()

    def _prepare(self, frame: np.ndarray) -> torch.Tensor:
        """[1,3,H,W] from -1 to 1, padded to a size that the network takes."""
        size = (max(side + -side % _STRIDE, _MIN_SIDE) for side in frame.shape[:2])
        image = torch.from_numpy(np.atleast_3d(pad_to(frame, *size))).to(self._device)
        return image.permute(2, 0, 1).expand(1, 3, -1, -1) / 127.5 - 1


def _download() -> torch.nn.Module:
    try:
        return raft_large(weights=_HUB_WEIGHTS, progress=False)
    except (OSError, RuntimeError) as error:  # RuntimeError is a download with the wrong hash
        raise InputError(
            f"RAFT's weights could not be downloaded ({error}), so fetch {_HUB_WEIGHTS.url} "
            "another way and set flow.weights to the file."
        ) from error


def _load(content: bytes, config: FlowConfig) -> torch.nn.Module:
    try:
        state = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
        is_large = "mask_predictor.conv.weight" in state
        network = raft_large() if is_large else raft_small()
        network.load_state_dict(state)
    except (pickle.UnpicklingError, EOFError, LookupError, RuntimeError, TypeError, ValueError):
        raise InputError(
            f"flow.weights names {config.weights}, which is not a state dict of torchvision's "
            "raft_large or raft_small."
        ) from None
    return network
