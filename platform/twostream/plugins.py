"""Users' own classes and functions, named by an import path such as `my_package.nets:MyNet`."""

import hashlib
import os
import re
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from twostream.errors import InputError, did_you_mean

_LIBRARY_PREFIXES = ("transformers:", "torchvision:")


def is_import_path(name: str | None) -> bool:
    return bool(
        name and re.fullmatch(r"\w+(\.\w+)*:\w+", name) and not name.startswith(_LIBRARY_PREFIXES)
    )


def load_plugin(path: str, base: type | None = None) -> Any:
    """The object at an import path. The current folder is searched last."""
    module_name, _, name = path.partition(":")
    sys.path.append(here := os.getcwd())  # noqa: PTH109
    try:
        module = import_module(module_name)
    except Exception as error:  # Importing runs the user's code, which may raise anything.
        raise InputError(f"Could not import {path}: {type(error).__name__}: {error}.") from None
    finally:
        del sys.path[len(sys.path) - 1 - sys.path[::-1].index(here)]
    if not hasattr(module, name):
        raise InputError(f"{module_name} has no {name!r}{did_you_mean(name, vars(module))}")
    found = getattr(module, name)
    if base and not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"{path} must be a subclass of twostream.{base.__name__}.")
    return found


def source_digest(path: str) -> str:
    """A hash of the file that defines a plug-in, so that editing it makes its results stale."""
    module = sys.modules[load_plugin(path).__module__]
    if module.__name__ == "__main__" or not module.__file__:
        raise InputError(f"Workers cannot import {path}; define it in a module of its own.")
    return hashlib.sha256(Path(module.__file__).read_bytes()).hexdigest()[:16]
