"""Stores filled by the real extraction code, on this thread instead of on Ray."""

import time

from twostream.datasets.catalog import Video
from twostream.datasets.files import VideoFiles
from twostream.extraction.plan import plan
from twostream.extraction.worker import Extraction, fill_shard
from twostream.flow.config import FlowConfig
from twostream.flow.estimator import open_estimator
from twostream.storage import locate
from twostream.store.layers import FRAMES, Layer
from twostream.store.reader import Store
from twostream.store.upkeep import prepare_store
from twostream.video.config import FrameConfig


def flow_layer(method="tvl1", direction="forward"):
    return Layer.of_flow(FlowConfig(method=method).identity(), direction)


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
    videos, store, method="tvl1", directions=("forward",), supply=ListSupply, **frames
):
    """Returns the store, and the pieces that were computed."""
    config = FrameConfig(**{"short_side": None} | frames)
    layers = [FRAMES, *(flow_layer(method, direction) for direction in directions)]
    files = VideoFiles(str(videos))
    listed = [Video(path, 0, "", *files.entries[path][1:]) for path in files.videos]
    work = supply(plan(prepare_store(locate(store), config, layers), listed, layers))
    job = Extraction(files.root, locate(store), config, 120, time.time_ns())
    fill_shard(job, work, open_estimator(FlowConfig(method=method, device="cpu")))
    return Store(locate(store)), work.taken
