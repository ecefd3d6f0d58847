"""Making users' plug-ins importable on workers.

They travel with each piece of work. A runtime environment could not carry them, as it is fixed once
Ray is initialised, which `ray job submit` or the caller may have done.
"""

import os
import pickle
import site
import sys
import tempfile
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from twostream.cluster.process_state import collect_garbage_less_often
from twostream.plugins import load_plugin

Sources = tuple[tuple[str, bytes], ...]  # each file's path below its import root, and its content

_sources: dict[str, bytes] = {}


def ship(import_paths: Iterable[str]) -> None:
    """Send these plug-ins' Python files along with all later work, unless they are installed."""
    installed = [sys.base_prefix + "/lib", *site.getsitepackages(), site.getusersitepackages()]
    for path in import_paths:
        load_plugin(path)
        root = _import_root(path.partition(":")[0])
        if root is None or any(root.is_relative_to(folder) for folder in installed):
            continue
        # The plug-in may have imported its neighbours.
        tops = {name.partition(".")[0] for name in list(sys.modules) if _import_root(name) == root}
        for top in tops - {"twostream"}:
            for file in (*root.glob(f"{top}.py"), *root.glob(f"{top}/**/*.py")):
                _sources[str(file.relative_to(root))] = file.read_bytes()


def forget() -> None:
    _sources.clear()


def _import_root(module_name: str) -> Path | None:
    """The folder on `sys.path` in which a module was found."""
    file = getattr(sys.modules.get(module_name), "__dict__", {}).get("__file__")
    if not file or module_name == "__main__":
        return None
    depth = module_name.count(".") + (Path(file).stem == "__init__")
    parents = Path(file).absolute().parents
    return parents[depth] if depth < len(parents) else None


def portable(call: Callable[..., Any], *, same_machine: bool) -> Callable[..., Any]:
    """`call`, as a worker can make it. On the driver's machine it imports as the driver does."""
    from ray import cloudpickle

    prepare: Callable[[], object]
    if same_machine:
        prepare = partial(_follow_driver, Path.cwd(), list(filter(None, sys.path)))
    else:
        prepare = partial(_install, tuple(sorted(_sources.items())))
    return partial(_call, prepare, cloudpickle.dumps(call))


def _call(prepare: Callable[[], object], pickled: bytes, *arguments: Any) -> Any:
    collect_garbage_less_often()
    prepare()
    return pickle.loads(pickled)(*arguments)


def _follow_driver(folder: Path, search_path: list[str]) -> None:
    os.chdir(folder)
    sys.path[:] = dict.fromkeys([*search_path, *sys.path])


@lru_cache(maxsize=1)
def _install(sources: Sources) -> tempfile.TemporaryDirectory[str] | None:
    """The cache keeps the folder until the worker is sent other sources."""
    if not sources:
        return None
    _sources.update(sources)  # a trial passes them on to its training run
    folder = tempfile.TemporaryDirectory(prefix="twostream-plugins-")
    for name, content in sources:
        file = Path(folder.name, name)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    sys.path.insert(0, folder.name)
    tops = {Path(name).parts[0].removesuffix(".py") for name, _ in sources}
    for module in [name for name in sys.modules if name.partition(".")[0] in tops]:
        del sys.modules[module]  # An earlier call may have sent an older version.
    return folder
