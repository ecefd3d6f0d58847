"""A submitted `predict` job on two nodes against a bare process pool, on the same clips in S3.

    make servers
    PATH=$PWD/.venv/servers/bin:$PWD/.venv/bin:$PATH:/usr/sbin PYTHONPATH=.:cluster:tests \
      unshare --net --mount --pid --fork --mount-proc --kill-child \
      python -m benchmarks.predict_job [CLIPS]

The nodes are those of the cluster tests, with a core each. The pool has two processes, and runs
before Ray starts. A rate is that of the clips' requests to S3, after the first tenth.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from benchmarks.page import machine, publish, table

PORT, KINDS, FRAMES, WORKERS = 9000, 8, 75, 2
_STREAM = {"backbone": "resnet18", "weights": "scratch", "size": 112}
SETTINGS = {
    "data": {"short_side": None},
    "flow": {"method": "dis"},  # It has no kernel for a new node to compile.
    "model": {"rgb": _STREAM, "flow": _STREAM | {"length": 5}, "fusion": "mean"},
    "evaluate": {"positions": 3},
}


@cache
def _model(folder: Path) -> Any:
    import cv2
    import torch

    import twostream

    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    return twostream.load_model(folder, "cpu")


def _probability(folder: Path, video: str) -> float:
    return _model(folder).predict(video)["top"][0]["probability"]


def main(scratch: Path, clips: int) -> None:
    from stack import services

    from cluster.hosts import HUB, Hosts, ip
    from cluster.relay import Relay
    from pipeline.projects import sliding
    from twostream.storage import locate
    from twostream.video.encode import write_video
    from untrained import save_untrained, upload

    ip("link", "set", "lo", "up")
    ip("link", "add", "name", "hub", "address", "02:00:00:00:00:01", "type", "bridge")
    ip("address", "add", f"{HUB}/24", "dev", "hub")
    ip("link", "set", "dev", "hub", "up")
    aws, relay = services.aws_environment(PORT), Relay((HUB, PORT), (services.LOOPBACK, PORT))
    through_relay = aws | {"AWS_ENDPOINT_URL": relay.url}
    os.environ.update(through_relay, XDG_CACHE_HOME=str(scratch / "cache"))

    def measure(name: str, work: Callable[[], object], count: int) -> list[Any]:
        times: list[float] = []
        relay.gates[r"GET \S+/clips/\d"] = lambda: times.append(time.monotonic()) or True
        began = time.monotonic()
        work()
        # The first clips also pay for warming up, and for a worker that starts late.
        steady = times[count // 10 :]
        rate, seconds = (len(steady) - 1) / (steady[-1] - steady[0]), time.monotonic() - began
        return [name, count, rate, seconds - count / rate]

    kinds = [scratch / f"{n}.mp4" for n in range(KINDS)]
    for seed, kind in enumerate(kinds):
        brightness = sliding(seed, seed % 3, 1, FRAMES, side=128)
        write_video(kind, np.uint8(brightness[..., None].repeat(3, -1)), 25)
    model, bucket = scratch / "model", locate(f"s3://{services.BUCKET}")
    save_untrained(model, SETTINGS, {})
    with services.seaweedfs(scratch, aws):
        videos, expected = upload(kinds, clips, bucket / "clips"), []
        with ProcessPoolExecutor(WORKERS, get_context("spawn")) as pool:
            some, predict = videos[: max(clips // 4, KINDS)], partial(_probability, model)
            bare = measure(
                "A process pool", lambda: expected.extend(pool.map(predict, some)), len(some)
            )
        hosts, out = Hosts(scratch, through_relay), bucket / "answers.parquet"
        try:
            hosts.start()
            hosts.wait_until_whole()
            submit = partial(hosts.submit, "predict", model, bucket / "clips", "--out", out)
            job = measure("`jobs/predict.py`", lambda: submit(as_json=False).wait(), clips)
        finally:
            hosts.stop()
        with out.local_copy() as path:
            found = pq.read_table(path)["probability"].to_numpy()
    if not np.allclose(found, np.resize(expected[:KINDS], clips), atol=1e-3):
        raise SystemExit("The job's answers are not the pool's.")
    rows = [
        [name, f"{count:,}", f"{rate:.1f}", f"{rate / bare[2]:.0%}", f"{overhead:.0f}"]
        for name, count, rate, overhead in (bare, job)
    ]
    header = ["", "Clips", "Clips a second", "Of the pool's", "Seconds to start and end"]
    publish("predict-job", table(header, rows), machine("ray", "torch"))


if __name__ == "__main__":
    if os.getpid() != 1:
        raise SystemExit("This changes networks and mounts, so run it under `unshare`, as above.")
    with tempfile.TemporaryDirectory(prefix="ts", dir="/tmp", ignore_cleanup_errors=True) as folder:
        main(Path(folder), int(sys.argv[1]) if sys.argv[1:] else 2000)
