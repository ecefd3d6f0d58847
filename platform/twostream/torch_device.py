"""Whether torch can use a GPU in this process, found out by using it."""

import logging
import warnings

import torch

from twostream.errors import InputError

log = logging.getLogger(__name__)


def obstacle_to_cuda(device: str = "cuda") -> str | None:
    """Why no kernel runs there, or None if one does.

    `torch.cuda.is_available` is true even of a card that torch has no kernels for.
    """
    try:
        with warnings.catch_warnings(action="ignore"):  # They repeat what the error says.
            torch.ones(1, device=device).add(1).item()
    except (AssertionError, RuntimeError) as error:  # A build without CUDA asserts.
        return f"torch says: {error}".partition("\n")[0].partition(". ")[0].rstrip(".")
    return None


def choose_device(wanted: str | None, setting: str = "The device") -> torch.device:
    """Unset or `auto`, it is a GPU that works, or else the CPU."""
    if wanted not in (None, "auto"):
        device = torch.device(wanted)
        if device.type == "cuda" and (obstacle := obstacle_to_cuda(str(device))):
            raise InputError(f"{setting} is {device}, but {obstacle}.")
        return device
    if not torch.cuda.device_count():
        return torch.device("cpu")
    if obstacle := obstacle_to_cuda():
        log.warning("The GPU is not used, because %s.", obstacle)
    return torch.device("cpu" if obstacle else "cuda")
