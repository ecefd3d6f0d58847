"""Users' own classes and functions, named by an import path such as `my_package.nets:MyNet`."""

import hashlib
import os
import re
import sys
from importlib import import_module, reload
from pathlib import Path
from types import ModuleType
from typing import Any

import psutil

from twostream.errors import InputError, did_you_mean

_LIBRARY_PREFIXES = ("transformers:", "torchvision:")

_modified_when_loaded: dict[str, float] = {}  # of each plug-in module's file


def is_import_path(name: str | None) -> bool:
    return bool(
        name and re.fullmatch(r"\w+(\.\w+)*:\w+", name) and not name.startswith(_LIBRARY_PREFIXES)
    )


def load_plugin(path: str, base: type | None = None) -> Any:
    """The object at an import path, as its file now is. The current folder is searched last."""
    module_name, _, name = path.partition(":")
    sys.path.append(here := os.getcwd())  # noqa: PTH109
    try:
        was_imported = module_name in sys.modules
        module = import_module(module_name)
        homes = _homes(module, name)
        if list(filter(_was_edited, homes)) and was_imported:  # as happens in a notebook
            for home in homes:
                reload(home)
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
    """A hash of the files that define a plug-in, so that editing them makes its results stale."""
    module_name, _, name = path.partition(":")
    load_plugin(path)
    if module_name == "__main__" or not (homes := _homes(sys.modules[module_name], name)):
        raise InputError(f"Workers cannot import {path}; define it in a module of its own.")
    sources = (Path(str(home.__file__)).read_bytes() for home in homes)
    return hashlib.sha256(b"".join(sources)).hexdigest()[:16]


def _homes(module: ModuleType, name: str) -> list[ModuleType]:
    """The module that defines a class or a function, and then the one that it is named in."""
    found = getattr(module, name, None)
    definer = sys.modules.get(found.__module__) if hasattr(found, "__qualname__") else None
    homes = dict.fromkeys([definer, module])
    return [home for home in homes if home and getattr(home, "__file__", None)]


def _was_edited(module: ModuleType) -> bool:
    """Since it was last loaded here or, the first time, since this process began."""
    name, file = module.__name__, Path(str(module.__file__))
    if name == "__main__" or name.startswith("twostream.") or not file.is_file():
        return False
    known, modified = _modified_when_loaded.get(name), file.stat().st_mtime
    _modified_when_loaded[name] = modified
    return modified != known if known else modified > psutil.Process().create_time()
