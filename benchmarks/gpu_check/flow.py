"""TV-L1 on a GPU: against the CPU, and from grey frames on the host to fields on the host."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.gpu_check.clips import frames_of, name_of
from benchmarks.gpu_check.setting import Setting, against_goal
from benchmarks.samples import distance, grey
from twostream.flow.config import FlowConfig, Method
from twostream.flow.estimator import open_estimator
from twostream.flow.tvl1.devices import AGREEMENT_PIXELS
from twostream.store.codec import quantise

HEADER = "Method", "Pairs a second, float32", "Pairs a second, 8 bits", "Distance to the CPU, px"
_THREADS, _GOAL = 8, 10_000


def check(setting: Setting, _: Path) -> list[list[str]]:
    frames = grey(np.concatenate([frames_of(name_of(n), setting)[8:40] for n in range(4)]))
    return [_row(method, frames, setting) for method in ("tvl1", "tvl1-fast", "tvl1-fine")]


def _row(method: Method, frames: np.ndarray, setting: Setting) -> list[str]:
    on_gpu, on_cpu = (
        open_estimator(FlowConfig(method=method, device=device))
        for device in (setting.device, "cpu")
    )
    difference = distance(on_gpu(frames[:32]), on_cpu(frames[:32]))
    assert difference <= AGREEMENT_PIXELS, f"{method} is {difference:.3g} pixels from the CPU"
    batch = frames[np.arange(on_gpu.batch_pairs + 1) % len(frames)]
    as_floats = _pairs_a_second(lambda: len(on_gpu(batch)), setting.steps)
    as_bytes = _pairs_a_second(
        lambda: len([quantise(field) for field in on_gpu.compact_fields(batch)]), setting.steps
    )
    figure = f"{as_floats:,.0f}"
    if method == "tvl1":
        figure = against_goal(figure, as_floats >= _GOAL)
    return [f"`{method}`", figure, f"{as_bytes:,.0f}", f"{difference:.4f}"]


def _pairs_a_second(solve: Callable[[], int], batches: int) -> float:
    with ThreadPoolExecutor(_THREADS) as pool:
        for count in (_THREADS, batches):  # The first round allocates.
            start = time.perf_counter()
            pairs = sum(pool.map(lambda _: solve(), range(count)))
    return pairs / (time.perf_counter() - start)
