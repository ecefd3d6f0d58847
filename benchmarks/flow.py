"""Time the flow methods, the codec and their peers, and rewrite the tables in docs/performance.md.

    python -m benchmarks.flow DATA

DATA holds UCF101 videos in `ucf101-10/`, and Middlebury's training pairs in `middlebury/NAME/`.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.gpu import gpu_table
from benchmarks.page import machine, publish, table
from benchmarks.peers import DIS, TVL1, Run, run_peers
from benchmarks.samples import KnownPair, distance, grey, read_clips, read_middlebury
from benchmarks.storing import codec_table
from benchmarks.timing import timed
from twostream.flow.config import FlowConfig, Method
from twostream.flow.estimator import open_estimator
from twostream.flow.tvl1.devices import obstacle_to_cuda

_METHODS: tuple[Method, ...] = ("tvl1", "tvl1-fine", "tvl1-classic", "farneback", "brox", "block")
_PARTS = "methods", "codec", "gpu"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="holds ucf101-10/ and middlebury/")
    parser.add_argument("--only", choices=_PARTS, help="one table; only methods installs the peers")
    arguments = parser.parse_args()
    parts = [arguments.only] if arguments.only else _PARTS

    videos, host = arguments.data / "ucf101-10", machine("numba", "opencv-python-headless")
    if "methods" in parts:
        pairs = [grey(clip[:2]) for clip in read_clips(videos, 20)]
        known = read_middlebury(arguments.data / "middlebury")
        publish("flow-methods", methods_table(pairs, known), host)
    if "codec" in parts:
        publish("flow-codec", codec_table(read_clips(videos, 80)))
    if "gpu" in parts:
        if obstacle := obstacle_to_cuda():
            print(f"The GPU table is left as it is, because {obstacle}.")
        else:
            publish("flow-gpu", gpu_table(read_clips(videos, 20)), host)


def methods_table(pairs: list[np.ndarray], known: list[KnownPair]) -> str:
    """Speed on `pairs` and error on `known`, for the peers and then for us."""
    every_pair = pairs + [pair.frames for pair in known]
    runs = run_peers(every_pair) | {f"`{name}`": _run(name, every_pair) for name in _METHODS}
    count = len(pairs)
    times = {name: np.median([ms for _, ms in run[:count]]) for name, run in runs.items()}
    rows = []
    for name, run in runs.items():
        errors = [pair.error(field) for pair, (field, _) in zip(known, run[count:], strict=True)]
        distances = [distance(run[k][0], runs[TVL1][k][0]) for k in range(count)]
        speeds = (_rounded(times[peer] / times[name]) + "x" for peer in (TVL1, DIS))
        accuracy = f"{np.mean(errors):.3f}", f"{np.median(distances):.3f}"
        rows.append([name, _rounded(times[name]), *speeds, *accuracy])
    header = "Method", "ms a pair", "Speed over OpenCV TV-L1", "Speed over DIS", "Error, px"
    return table([*header, "Distance to OpenCV TV-L1, px"], rows)


def _run(method: Method, pairs: list[np.ndarray]) -> Run:
    estimator = open_estimator(FlowConfig(method=method, device="cpu"))
    estimator(pairs[0])  # compiles, or loads, the kernel
    results = (timed(partial(estimator, pair)) for pair in pairs)
    return [(fields[0], milliseconds) for fields, milliseconds in results]


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


if __name__ == "__main__":
    main()
