"""The CUDA solver: compiled and simulated anywhere, and run for real by `pytest -m gpu`."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from types import SimpleNamespace

import numba
import numpy as np
import pytest

from twostream import InputError, compute_flow
from twostream.flow.config import FlowConfig
from twostream.flow.estimator import open_estimator
from twostream.flow.tvl1 import cpu, devices
from twostream.flow.tvl1.schedules import SCHEDULES

HAS_GPU = devices.obstacle_to_cuda() is None
needs_extra = pytest.mark.skipif(not find_spec("numba_cuda"), reason="needs the cuda extra")
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="needs a CUDA device")

SIMULATE = """
import sys, numpy, twostream.flow.estimator
sys.setswitchinterval(1e-4)  # the simulator's barriers poll
method, file = sys.argv[1:]
twostream.flow.estimator.MIN_SIDE_TO_HALVE = 0  # frames of the real size would take minutes
numpy.save(file, twostream.compute_flow(numpy.load(file), method, "cuda"))
"""


@needs_extra
@pytest.mark.parametrize("method", ["tvl1", "tvl1-classic"])  # the others share tvl1's kernel
@pytest.mark.parametrize("capability", [(8, 0), (9, 0)], ids=["sm_80", "sm_90"])
def test_the_kernel_compiles_in_single_precision_and_links(method, capability, monkeypatch):
    from cuda.bindings import nvjitlink

    from twostream.flow.tvl1.cuda_kernel import OPTIONS, solve_pairs

    # numba-cuda asks for the current device whenever it compiles a function that a kernel calls.
    device = SimpleNamespace(compute_capability=capability)
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: device)
    signature = (
        numba.uint8[:, :, ::1],
        numba.float32[:, :, :, ::1],
        numba.float32[:, :, ::1],
        numba.int64[:, ::1],
        numba.typeof(SCHEDULES[method].settings),
    )
    ptx, _ = numba.cuda.compile_ptx(solve_pairs, signature, cc=capability, **OPTIONS)
    assert ".target sm_{}{}".format(*capability) in ptx
    assert "bar.sync" in ptx
    assert ".f64" not in ptx

    linker = nvjitlink.create(1, ["-arch=sm_{}{}".format(*capability)])
    nvjitlink.add_data(linker, nvjitlink.InputType.PTX, ptx.encode(), len(ptx), "kernel")
    nvjitlink.complete(linker)
    cubin = bytearray(nvjitlink.get_linked_cubin_size(linker))
    nvjitlink.get_linked_cubin(linker, cubin)
    nvjitlink.destroy(linker)
    assert cubin.startswith(b"\x7fELF") and b"solve_pairs" in cubin


@needs_extra
@pytest.mark.parametrize(
    ("method", "side", "count"), [("tvl1", 15, 3), ("tvl1-fast", 30, 2), ("tvl1-classic", 10, 2)]
)
def test_the_simulator_agrees_with_the_cpu(
    method, side, count, panning, distance, tmp_path, monkeypatch
):
    # Just enough for a second level, except for the classic solver, which is slow to simulate.
    monkeypatch.setattr("twostream.flow.estimator.MIN_SIDE_TO_HALVE", 0)
    speed = 2 if method == "tvl1-fast" else 1  # a pixel at the size solved
    frames, file = panning(speed, 0, side, side + 3, count), tmp_path / "frames.npy"
    np.save(file, frames)
    environment = {"NUMBA_ENABLE_CUDASIM": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", SIMULATE, method, file]
    subprocess.run(command, env=os.environ | environment, check=True, timeout=300)
    assert distance(np.load(file), compute_flow(frames, method, "cpu")) < 0.002
    assert distance(np.load(file), (speed, 0)) < 0.3 * speed


@pytest.mark.skipif(HAS_GPU, reason="needs a machine with no CUDA device")
def test_asking_for_a_gpu_that_is_not_there(panning):
    with pytest.raises(InputError, match=r"flow\.device is cuda, but"):
        compute_flow(panning(1, 0), device="cuda")


@pytest.mark.parametrize(
    ("fault", "trusted"),
    [
        (lambda fields: fields + 0.001, True),
        (lambda fields: fields + 0.05, False),
        (lambda fields: fields * np.nan, False),
        (lambda fields: fields.no_such_attribute, False),
    ],
)
def test_auto_trusts_only_a_gpu_that_agrees_with_the_cpu(fault, trusted, monkeypatch, caplog):
    gpu = SimpleNamespace(solve=lambda frames, schedule: fault(cpu.solve(frames, schedule)))
    monkeypatch.setattr(devices, "obstacle_to_cuda", lambda: None)
    monkeypatch.setattr(devices, "_open_gpu", lambda: gpu)
    chosen = devices.choose_gpu.__wrapped__("auto", SCHEDULES["tvl1"])
    assert chosen is (gpu if trusted else None)
    assert ("failed its trial" in caplog.text) != trusted


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize("method", SCHEDULES)
class TestOnAGpu:
    @pytest.mark.parametrize("size", [(8, 8), (33, 47), (256, 341)])
    def test_it_agrees_with_the_cpu(self, method, size, panning, distance):
        frames = panning(2, -1, *size, count=4)
        on_gpu, on_cpu = (compute_flow(frames, method, device) for device in ("cuda", "cpu"))
        assert distance(on_gpu, on_cpu) <= devices.AGREEMENT_PIXELS

    def test_auto_takes_it(self, method):
        assert devices.choose_gpu("auto", SCHEDULES[method]) is not None

    def test_identical_frames_give_exactly_zero(self, method, panning):
        assert not compute_flow(panning(0, 0), method, "cuda").any()

    def test_batches_and_threads_change_nothing(self, method, panning):
        estimator = open_estimator(FlowConfig(method=method, device="cuda"))
        frames = panning(1, 1, count=2 * estimator.batch_pairs + 5)
        with ThreadPoolExecutor(8) as pool:
            parts = pool.map(estimator, (frames[t : t + 8] for t in range(0, len(frames) - 1, 7)))
        np.testing.assert_array_equal(np.concatenate(list(parts)), estimator(frames))
