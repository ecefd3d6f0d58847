"""Stores filled by the real extraction code, on this thread instead of on Ray."""

import tempfile
import time
from pathlib import Path

from twostream.datasets.files import VideoFiles
from twostream.extraction.plan import plan
from twostream.extraction.worker import Extraction, fill_shard
from twostream.flow.config import FlowConfig
from twostream.flow.estimator import open_estimator
from twostream.storage import locate
from twostream.store.layers import FRAMES, Layer
from twostream.store.naming import record_names
from twostream.store.reader import Store
from twostream.store.upkeep import prepare_store
from twostream.video.config import FrameConfig


def flow_layer(method="tvl1", direction="forward", step=1):
    return Layer.of_flow(FlowConfig(method=method).identity(), direction, step)


def files_of(videos):
    with tempfile.TemporaryDirectory() as cache:
        tree = VideoFiles(str(videos), locate(cache))
        return list(tree.identify(sorted(tree.videos))[0].values())


class ListSupply:
    def __init__(self, pieces):
        self.pieces, self.taken = list(pieces), []

    def next(self, frames_done, full):
        if not self.pieces:
            return None
        self.taken.append(self.pieces.pop(0))
        return self.taken[-1]

    def add(self, pieces):
        self.pieces += pieces


def extract_here(
    videos, store, method="tvl1", directions=("forward",), supply=ListSupply, step=1, **frames
):
    """Returns the store, and the pieces that were computed."""
    config = FrameConfig(**{"short_side": None} | frames)
    layers = [FRAMES, *(flow_layer(method, direction, step) for direction in directions)]
    videos, root, files = locate(videos), locate(store), files_of(videos)
    present = [file.id for file in files]
    named = record_names(prepare_store(root, config, layers), videos, files, present)
    work = supply(plan(named, files, layers))
    estimator = open_estimator(FlowConfig(method=method, device="cpu")) if directions else None
    fill_shard(Extraction(videos, root, config, 120, time.time_ns()), work, estimator)
    return Store(root), work.taken


def snapshot(folder):
    """It differs after any write."""
    return sorted(locate(folder).walk())


def documented_rows(store, layer, following):
    """What the manual's query gives: the one that follows "names", or the "commits" alone."""
    import duckdb

    manual = (Path(__file__).parents[1] / "docs/store.md").read_text()
    queries = (block.split("```")[0] for block in manual.split("```sql\n")[1:])
    (query,) = (each for each in queries if ("STORE/names" in each) == (following == "names"))
    query = query.replace("STORE", str(store.root)).replace("LAYER", layer.name)
    return duckdb.sql(query).fetchall()
