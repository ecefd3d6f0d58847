"""CPU time and memory to open a large store and to plan an extraction into it.

    python benchmarks/cluster_index.py [VIDEOS ...]

The index is synthetic: frames and one flow layer, 30 videos a shard, and every tenth video still
to be extracted. The commit records are real files, and the shards are sparse ones.
"""

import hashlib
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from twostream.datasets.sample import VideoFile
from twostream.extraction.plan import plan
from twostream.storage import locate
from twostream.store.layers import FRAMES, Layer
from twostream.store.naming import record_names
from twostream.store.reader import Store, open_store
from twostream.store.shard import RECORD_SCHEMA, Segment
from twostream.store.upkeep import prepare_store
from twostream.video.config import FrameConfig

LAYERS = [FRAMES, Layer.of_flow({"method": "tvl1", "version": 1})]
VIDEOS_A_SHARD, FRAMES_A_VIDEO, SHARD_BYTES = 30, 250, 2**27
_SCRAMBLE = 3**80  # It makes numbers look like digests, which do not compress.


def video(number: int) -> VideoFile:
    name = f"class_{number % 400:03d}/{number:011d}_000010_000020.mp4"
    content = f"{number * _SCRAMBLE % 2**128:032x}"
    return VideoFile(name, content, 10**6 + number, 1_700_000_000 * 10**9 + number)


def named_store(root: str, files: list[VideoFile]) -> Store:
    store = prepare_store(locate(root), FrameConfig(), LAYERS)
    return record_names(store, locate(root).parent / "videos", files, [file.id for file in files])


def make_index(root: str, count: int) -> None:
    """Without the rows' sizes, which neither opening nor planning decodes."""
    stored = [video(number) for number in range(count) if number % 10]
    named_store(root, stored)
    schema = RECORD_SCHEMA.with_metadata({"size": str(SHARD_BYTES), "sha256": "0" * 64})
    rows = [
        Segment(each.id, each.content, 1, 0, FRAMES_A_VIDEO, True, 340, 256, 25.0)._asdict()
        for each in stored
    ]
    table = pa.Table.from_pylist(rows, schema)
    for start in range(0, len(stored), VIDEOS_A_SHARD):
        name = hashlib.md5(str(start).encode()).hexdigest()
        pq.write_table(table[start : start + VIDEOS_A_SHARD], record := pa.BufferOutputStream())
        content = record.getvalue()
        for layer in LAYERS:
            for folder in ("shards", "commits"):
                file = Path(root, layer.name, folder, f"{name}.parquet")
                file.parent.mkdir(exist_ok=True)
                with file.open("wb") as stream:
                    stream.write(content) if folder == "commits" else stream.truncate(SHARD_BYTES)


def plan_extraction(root: str, count: int) -> None:
    videos = list(map(video, range(count)))
    pieces = plan(named_store(root, videos), videos, LAYERS)
    assert len(pieces) == count // 10


def open_and_list(root: str, count: int) -> None:
    store = open_store(root)
    assert len(store.ids) == count - count // 10
    assert store.holds(LAYERS[1], store.named(store.ids[-1]).content)


def measure(work: Callable[[str, int], None], root: str, count: int) -> tuple[float, float]:
    began = time.process_time()
    work(root, count)
    return time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def main(counts: list[int]) -> None:
    steps = {
        "making the index": make_index,
        "planning, with no summary yet": plan_extraction,
        "planning": plan_extraction,
        "opening": open_and_list,
    }
    for count in counts:
        with tempfile.TemporaryDirectory() as root:
            for name, work in steps.items():
                with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                    seconds, gigabytes = fresh.submit(measure, work, root, count).result()
                print(f"{count:>9,}  {name:30} {seconds:6.1f} s {gigabytes:5.2f} GB", flush=True)


if __name__ == "__main__":
    main([int(argument) for argument in sys.argv[1:]] or [100_000, 1_000_000])
