"""OpenCV's flow methods, run in an environment of their own.

TV-L1 is only in OpenCV's contrib wheel, which cannot be installed beside the one that we use.
"""

import pickle
import subprocess
import sys
import venv
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks.timing import timed

TVL1, DIS = "OpenCV TV-L1", "OpenCV DIS, medium"
Run = list[tuple[np.ndarray, float]]  # a field and its milliseconds, for each pair

_ROOT = Path(__file__).resolve().parents[1]
_ENVIRONMENT = _ROOT / ".venv-peers"


def run_peers(pairs: list[np.ndarray]) -> dict[str, Run]:
    """Each peer's results on grey pairs [2,H,W], from the OpenCV release that we use ourselves."""
    python = _ENVIRONMENT / "bin" / "python"
    if not python.exists():
        venv.create(_ENVIRONMENT, with_pip=True)
    wheels = f"opencv-contrib-python-headless=={cv2.__version__}.*", f"numpy=={np.__version__}"
    subprocess.run([python, "-m", "pip", "install", "--quiet", *wheels], check=True)
    command = python, "-m", "benchmarks.peers"
    return pickle.loads(subprocess.check_output(command, input=pickle.dumps(pairs), cwd=_ROOT))


def _serve() -> None:
    cv2.setNumThreads(1)
    pairs = pickle.load(sys.stdin.buffer)
    peers = {
        TVL1: cv2.optflow.DualTVL1OpticalFlow.create(),
        DIS: cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM),
        "OpenCV DIS, fast": cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST),
    }
    runs = {
        name: [timed(partial(peer.calc, *pair, None)) for pair in pairs]
        for name, peer in peers.items()
    }
    pickle.dump(runs, sys.stdout.buffer)


if __name__ == "__main__":
    _serve()
