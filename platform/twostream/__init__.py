"""Two-stream action recognition: optical flow, a Parquet store, and trained models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from twostream.errors import InputError
    from twostream.exchange.dataset import StoreDataset
    from twostream.flow.estimator import compute_flow
    from twostream.loading import load_model
    from twostream.store.reader import open_store

__all__ = ["InputError", "StoreDataset", "compute_flow", "load_model", "open_store"]
__version__ = "0.1.0"

# Imported on first use, so that `twostream --help` does not wait for numba and torch.
_HOMES = {
    "InputError": "twostream.errors",
    "StoreDataset": "twostream.exchange.dataset",
    "compute_flow": "twostream.flow.estimator",
    "load_model": "twostream.loading",
    "open_store": "twostream.store.reader",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'twostream' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
