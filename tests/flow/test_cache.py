"""Compiled kernels outlive a process, even where the package cannot be written to."""

import os
import shutil
import subprocess
import sys
from ctypes.util import find_library

import pytest

from twostream.flow.tvl1 import cache

KERNEL = """
import numba, cache, callee

def add(x):
    return x + callee.STEP

kernel = cache.cached(numba.njit, add)
print(kernel(1), "warm" if kernel.stats.cache_hits else "cold")
"""


@pytest.fixture
def run(tmp_path):
    """Runs a tiny kernel beside a copy of the cache module, in a process of its own."""
    shutil.copy(cache.__file__, tmp_path)
    (tmp_path / "kernel.py").write_text(KERNEL)
    (tmp_path / "callee.py").write_text("STEP = 1")
    (tmp_path / "tmp").mkdir()
    environment = {
        "HOME": str(tmp_path / "home"),
        "TMPDIR": str(tmp_path / "tmp"),
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    command = [sys.executable, tmp_path / "kernel.py"]
    return lambda: subprocess.check_output(command, env=environment, text=True).strip()


@pytest.fixture
def read_only(tmp_path):
    # Files where the folders would go, since permissions do not stop root.
    (tmp_path / "__pycache__").touch()
    (tmp_path / "home").touch()


@pytest.mark.usefixtures("read_only")
def test_a_read_only_install_starts_warm_until_any_source_changes(run, tmp_path):
    assert [run(), run()] == ["2 cold", "2 warm"]
    (tmp_path / "callee.py").write_text("STEP = 5")
    assert run() == "6 cold"


@pytest.mark.usefixtures("read_only")
def test_a_folder_that_others_can_write_is_not_used(run, tmp_path):
    folder = tmp_path / "tmp" / f"twostream-kernels-{os.getuid()}"
    folder.mkdir()
    folder.chmod(0o777)
    assert run() == "2 cold"
    assert not any(folder.iterdir())


def test_a_warm_start_imports_neither_the_compiler_nor_cuda():
    program = """
import sys, numpy, twostream
twostream.compute_flow(numpy.zeros((2, 8, 8), "uint8"), device=sys.argv[1])
print(*sys.modules)
"""
    device = "cpu" if find_library("cuda") else "auto"
    for _ in ("perhaps cold", "warm"):
        modules = subprocess.check_output([sys.executable, "-c", program, device], text=True)
    assert not {"numba.np.arraymath", "scipy.linalg", "numba.cuda"} & set(modules.split())
