"""Rows of format 1, known only by a file's name, size and time, become known by its content."""

import logging
import math
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import cv2
import numpy as np
import pyarrow as pa

from twostream.datasets.sample import VideoFile
from twostream.errors import JobError
from twostream.storage import Location
from twostream.store.layers import FRAMES
from twostream.store.reader import Store
from twostream.store.shard import Shard, content_of, write_parquet
from twostream.store.video import StoredVideo
from twostream.video.config import FrameConfig
from twostream.video.errors import VideoError

log = logging.getLogger(__name__)

_RATE_TOLERANCE = 0.01
_FURTHEST_FRAME_CHECKED = 64
_BLOCK_PIXELS = 16  # JPEG keeps the mean colour of such a block, however much detail it loses.
_MEAN_ERROR_LEVELS, _WORST_ERROR_LEVELS = 4, 24


def stand_in(file: VideoFile) -> str:
    """What the rows that format 1 stored for this file are known by."""
    return content_of(file.id, f"{file.size}-{file.modified_ns}")


def adopt(
    store: Store, files: Sequence[VideoFile], is_same: Callable[[VideoFile, StoredVideo], bool]
) -> None:
    """List each matching file's segments a second time in their records, under its content.

    No shard changes and the first listing stays, so a kill or a race at any point loses nothing.
    """
    if not store.index(FRAMES).has_format_1_rows:
        return
    candidates = [file for file in files if store.holds(FRAMES, stand_in(file))]
    if not candidates:
        return
    log.info("Checking %d videos against their frames in %s, once", len(candidates), store.root)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        verdicts = pool.map(lambda file: is_same(file, store.video(stand_in(file))), candidates)
        contents = {
            stand_in(file): file.content
            for file, verdict in zip(candidates, verdicts, strict=True)
            if verdict
        }
        for index in map(store.index, (*store.flow_layers, FRAMES)):
            shards = {placed.shard for old in contents for placed in index.placed(old)}
            list(pool.map(partial(_list_again, contents), shards))


def _list_again(contents: dict[str, str], shard: Shard) -> None:
    record, now_ns = shard.read_record(), time.time_ns()
    entries = record.to_pylist()
    listed = {(entry["source"], entry["offset"]) for entry in entries}
    added = [
        entry | {"source": content, "planned_ns": now_ns}
        for entry in entries
        if (content := contents.get(content_of(entry["video"], entry["source"])))
        and not (entry["error"] or (content, entry["offset"]) in listed)
    ]
    write_parquet(shard.commit, pa.Table.from_pylist(entries + added, record.schema))


def decodes_as_stored(
    videos_root: Location, config: FrameConfig, file: VideoFile, stored: StoredVideo
) -> bool:
    """Whether the file gives the stored rate, length, first frame and middle frame today."""
    # These load PyAV, which a job that has nothing to do must not.
    from twostream.video.decode import frame_times, pick_frames, probe
    from twostream.video.files import local_video

    # Many videos fade in from black, so their first frames alone would prove little.
    indices = [0, min(stored.num_frames // 2, _FURTHEST_FRAME_CHECKED)]
    try:
        with local_video(videos_root / file.id) as path:
            return (
                math.isclose(probe(path, config).fps, stored.fps, rel_tol=_RATE_TOLERANCE)
                and len(frame_times(path, config)) == stored.num_frames
                and all(
                    map(
                        _look_alike,
                        pick_frames(path, config, indices).values(),
                        stored.frames(indices),
                    )
                )
            )
    except (VideoError, IndexError, PermissionError, JobError):
        return False


def _look_alike(decoded: np.ndarray, stored: np.ndarray) -> bool:
    """Two frames [H,W,3], of which the second has been through JPEG."""
    if decoded.shape != stored.shape:
        return False
    blocks = [math.ceil(side / _BLOCK_PIXELS) for side in stored.shape[1::-1]]
    difference = decoded - stored.astype(np.float32)
    error = np.abs(cv2.resize(difference, blocks, interpolation=cv2.INTER_AREA))
    return bool(error.mean() < _MEAN_ERROR_LEVELS and error.max() < _WORST_ERROR_LEVELS)
