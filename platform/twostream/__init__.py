"""Two-stream action recognition: optical flow, a Parquet store, and trained models."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from twostream.api import (
        audit,
        compare,
        doctor,
        evaluate,
        extract,
        run,
        runs,
        study,
        sweep,
        train,
    )
    from twostream.errors import InputError
    from twostream.exchange.dataset import StoreDataset
    from twostream.flow.estimator import compute_flow
    from twostream.loading import load_model
    from twostream.models.backbones.base import Backbone
    from twostream.models.fusions.features import FeatureFusion
    from twostream.store.reader import open_store

__all__ = [
    "Backbone", "FeatureFusion", "InputError", "StoreDataset", "audit", "compare", "compute_flow",
    "doctor", "evaluate", "extract", "load_model", "open_store", "run", "runs", "study", "sweep",
    "train",
]  # fmt: skip
__version__ = "0.2.0"

# Each is imported on first use, so that `twostream --help` does not wait for numba and torch.
_HOMES = {
    **dict.fromkeys(("doctor", "evaluate", "extract", "run", "study", "sweep", "train"), "api"),
    **dict.fromkeys(("audit", "compare", "runs"), "api"),
    "Backbone": "models.backbones.base",
    "FeatureFusion": "models.fusions.features",
    "InputError": "errors",
    "StoreDataset": "exchange.dataset",
    "compute_flow": "flow.estimator",
    "load_model": "loading",
    "open_store": "store.reader",
}


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'twostream' has no attribute {name!r}")
    library_path = os.environ.get("LD_LIBRARY_PATH")
    module = import_module(f"twostream.{_HOMES[name]}")
    if library_path is None:  # Importing OpenCV changes it, and it is the caller's.
        os.environ.pop("LD_LIBRARY_PATH", None)
    else:
        os.environ["LD_LIBRARY_PATH"] = library_path
    return getattr(module, name)
