"""Keeping compiled kernels on disk, so that only the first process waits for the compiler."""

import hashlib
import logging
import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba

logger = logging.getLogger(__name__)


def cached(jit: Callable[..., Any], function: Callable[..., Any], **options: Any) -> Any:
    """`jit(**options)(function)`, cached in the first place that can be written.

    Numba tries NUMBA_CACHE_DIR, `__pycache__` and the user's cache folder. A container may allow
    none of them, and then a private folder among the temporary files serves.
    """
    # Numba notices a change to the function's own file, but not to the files that it calls.
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    function.__qualname__ += f"_{hashlib.sha256(sources).hexdigest()[:12]}"

    with suppress(RuntimeError):  # numba's way to say that it found no place
        return jit(cache=True, **options)(function)
    try:
        os.environ["NUMBA_CACHE_DIR"] = str(_private_folder())
        numba.core.config.reload_config()
        return jit(cache=True, **options)(function)
    except (OSError, RuntimeError) as error:
        logger.warning("Flow is compiled anew in each process (%s). Set NUMBA_CACHE_DIR.", error)
        return jit(**options)(function)


def _private_folder() -> Path:
    folder = Path(tempfile.gettempdir()) / f"twostream-kernels-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    # What is in the cache gets executed, so nobody else may have put it there.
    if status.st_uid != os.getuid() or status.st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        raise PermissionError(f"{folder} is not private")
    return folder
