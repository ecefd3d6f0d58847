"""TV-L1 on a GPU, from grey frames on the host to fields on the host, in wall time."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.page import table
from benchmarks.samples import distance, grey
from twostream.flow.config import FlowConfig, Method
from twostream.flow.estimator import open_estimator
from twostream.store.codec import quantise

_THREADS, _BATCHES = 8, 96


def gpu_table(clips: Sequence[np.ndarray]) -> str:
    from numba import cuda

    name = cuda.get_current_device().name
    header = "GPU", "Method", "Pairs a second, float32", "Pairs a second, 8 bits"
    return table(
        [*header, "Distance to the CPU, px"],
        [[name, f"`{method}`", *_measure(method, clips)] for method in ("tvl1", "tvl1-fast")],
    )


def _measure(method: Method, clips: Sequence[np.ndarray]) -> list[str]:
    on_gpu, on_cpu = (open_estimator(FlowConfig(method=method, device=d)) for d in ("cuda", "cpu"))
    difference = np.mean([distance(on_gpu(clip), on_cpu(clip)) for clip in clips])
    frames = grey(np.concatenate(clips))
    batch = frames[np.arange(on_gpu.batch_pairs + 1) % len(frames)]
    as_floats = _batches_a_second(lambda: len(on_gpu(batch)))
    as_bytes = _batches_a_second(lambda: len([quantise(f) for f in on_gpu.compact_fields(batch)]))
    rates = (f"{rate * on_gpu.batch_pairs:,.0f}" for rate in (as_floats, as_bytes))
    return [*rates, f"{difference:.3f}"]


def _batches_a_second(work: Callable[[], int]) -> float:
    with ThreadPoolExecutor(_THREADS) as pool:
        for count in (_THREADS, _BATCHES):  # the first round allocates
            start = time.perf_counter()
            list(pool.map(lambda _: work(), range(count)))
    return count / (time.perf_counter() - start)
