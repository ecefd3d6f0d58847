"""Time the flow methods, the codec and their peers, and rewrite the tables in docs/performance.md.

    python -m benchmarks.flow DATA

DATA holds UCF101 videos in `ucf101-10/`, and Middlebury's training pairs in `middlebury/NAME/`.
"""

import argparse
import os
import platform
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

from benchmarks.page import machine, publish, table
from benchmarks.peers import DIS, TVL1, Run, run_peers
from benchmarks.samples import KnownPair, distance, grey, read_clips, read_middlebury
from benchmarks.storing import codec_table
from benchmarks.timing import timed
from twostream import compute_flow
from twostream.flow.config import Method

_METHODS: tuple[Method, ...] = (
    "tvl1-fast", "tvl1", "tvl1-fine", "tvl1-classic", "farneback", "brox", "block"
)  # fmt: skip
_AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
_TABLES = "methods", "codec"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="holds ucf101-10/ and middlebury/")
    parser.add_argument(
        "--only", choices=_TABLES, help="one table; only methods installs the peers"
    )
    arguments = parser.parse_args()
    tables = [arguments.only] if arguments.only else _TABLES

    videos, host = arguments.data / "ucf101-10", machine("numba", "opencv-python-headless")
    if "methods" in tables:
        pairs = [grey(clip[:2]) for clip in read_clips(videos, 20)]
        known = read_middlebury(arguments.data / "middlebury")
        publish("flow-methods", methods_table(pairs, known), host)
    if "codec" in tables:
        publish("flow-codec", codec_table(read_clips(videos, 80)))


def methods_table(pairs: list[np.ndarray], known: list[KnownPair]) -> str:
    """Speed on `pairs` and error on `known`, for the peers and then for us."""
    every_pair = pairs + [pair.frames for pair in known]
    runs = run_peers(every_pair) | {f"`{name}`": _run(name, every_pair) for name in _METHODS}
    if platform.machine() == "x86_64":
        runs |= _run_with_avx2(every_pair)
    count = len(pairs)
    times = {name: np.median([ms for _, ms in run[:count]]) for name, run in runs.items()}
    rows = []
    for name, run in runs.items():
        errors = [pair.error(field) for pair, (field, _) in zip(known, run[count:], strict=True)]
        distances = [distance(run[k][0], runs[TVL1][k][0]) for k in range(count)]
        speeds = (_rounded(times[peer] / times[name]) + "x" for peer in (TVL1, DIS))
        accuracy = f"{np.mean(errors):.3f}", f"{np.median(distances):.3f}"
        rows.append([name, _rounded(times[name]), *speeds, *accuracy])
    header = "Method", "ms a pair", "Speed over OpenCV TV-L1", "Speed over DIS medium", "Error, px"
    return table([*header, "Distance to OpenCV TV-L1, px"], rows)


def _run(method: Method, pairs: list[np.ndarray]) -> Run:
    compute_flow(pairs[0], method, "cpu")  # compiles, or loads, the kernel
    results = (timed(partial(compute_flow, pair, method, "cpu")) for pair in pairs)
    return [(fields[0], milliseconds) for fields, milliseconds in results]


def _run_with_avx2(pairs: list[np.ndarray]) -> dict[str, Run]:
    """The solver as a processor without AVX-512 gets it. Numba chooses once, as it is imported."""
    with (
        TemporaryDirectory() as kernels,
        patch.dict(os.environ, _AVX2, NUMBA_CACHE_DIR=kernels),
        ProcessPoolExecutor(1, get_context("spawn")) as fresh,
    ):
        return {
            f"`{name}`, AVX2 alone": fresh.submit(_run, name, pairs).result()
            for name in ("tvl1-fast", "tvl1")
        }


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


if __name__ == "__main__":
    main()
