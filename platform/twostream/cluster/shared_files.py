"""Files of the driver's disk, for workers that cannot see that disk."""

import tempfile
import uuid
from collections.abc import Iterable
from pathlib import Path

import ray

from twostream.storage import Location, locate

_on_this_worker: dict[str, tempfile.TemporaryDirectory[str]] = {}


class SharedFiles:
    """They travel through Ray's object store, once to each worker."""

    def __init__(self, files: Iterable[Location]) -> None:
        self._id = uuid.uuid4().hex
        self._contents = {file.name: ray.put(file.read_bytes()) for file in files}

    def folder(self) -> Location:
        """It lasts until the worker asks for other files."""
        if self._id not in _on_this_worker:
            _on_this_worker.clear()
            folder = tempfile.TemporaryDirectory(prefix="twostream-shared-")
            for name, content in self._contents.items():
                Path(folder.name, name).write_bytes(ray.get(content))
            _on_this_worker[self._id] = folder
        return locate(_on_this_worker[self._id].name)
