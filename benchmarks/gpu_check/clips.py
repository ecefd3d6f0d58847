"""Generated clips, and a store of them. No video file is made, so nothing needs PyAV."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from benchmarks.gpu_check.setting import CPUS, Setting
from twostream.config import fingerprint
from twostream.datasets.sample import VideoFile
from twostream.extraction.rows import encode_rows
from twostream.flow.config import FlowConfig
from twostream.flow.estimator import open_estimator
from twostream.storage import locate
from twostream.store.layers import FRAMES, Layer
from twostream.store.naming import record_names
from twostream.store.shard import Segment, write_shard
from twostream.store.upkeep import prepare_store
from twostream.video.config import FrameConfig

FPS, FRAME_COUNT = 12, 48
TIMES = np.arange(FRAME_COUNT) / FPS
_DIRECTIONS = {"right": (1, 0), "left": (-1, 0), "down": (0, 1), "up": (0, -1)}
_EVENT_SECONDS, _SPEED = (1, 3), 3  # pixels a frame
_VIDEOS_A_SHARD, _FEW = 8, 32


def name_of(number: int) -> str:
    return f"{number}.mp4"


def frames_of(video: str, setting: Setting) -> np.ndarray:
    """RGB [T,H,W,3]: a texture drifts, and for a while a patch slides in the class's direction."""
    number, width, height = int(Path(video).stem), setting.width, setting.height
    random = np.random.default_rng(number)
    coarse = random.integers(0, 256, (2, height // 6, width // 6, 3), np.uint8)
    ground, patch = (
        cv2.resize(each, (width, height), None, 0, 0, cv2.INTER_CUBIC) for each in coarse
    )
    patch[height // 2 :], patch[:, width // 2 :] = 0, 0
    step = _SPEED * np.array(_DIRECTIONS[_label_of(number)])
    frames = []
    for at, moving in enumerate(np.rint(FPS * TIMES.clip(*_EVENT_SECONDS)).astype(int)):
        front = np.roll(patch, moving * step, axis=(1, 0))
        frames.append(np.where(front > 0, front, np.roll(ground, at, axis=1)))
    return np.stack(frames)


def make_store(setting: Setting, folder: Path) -> None:
    """`store`, with the lists `clips.csv`, `few.csv` and `events.csv` beside it."""
    # On the CPU, so that the networks are checked whatever has become of flow on the GPU.
    flow, root = FlowConfig(device="cpu"), locate(folder / "store")
    layers, estimator = [FRAMES, Layer.of_flow(dict(flow.identity()))], open_estimator(flow)
    files = [VideoFile(name_of(n), fingerprint(n), 1, 1) for n in range(setting.videos)]
    store = prepare_store(root, FrameConfig(short_side=None), layers)
    record_names(store, locate(folder / "videos"), files, [file.id for file in files])

    def write(first: int) -> None:
        with (
            write_shard(root / FRAMES.name) as pictures,
            write_shard(root / layers[1].name) as fields,
        ):
            for file in files[first:][:_VIDEOS_A_SHARD]:
                jpegs, flows = encode_rows(
                    frames_of(file.id, setting), 0, layers, estimator
                ).values()
                segment = Segment(file.id, file.content, time.time_ns())
                segment = segment._replace(width=setting.width, height=setting.height, fps=FPS)
                pictures.add(segment, jpegs, TIMES.tolist())
                fields.add(segment, flows)

    with ThreadPoolExecutor(CPUS) as pool:
        list(pool.map(write, range(0, len(files), _VIDEOS_A_SHARD)))

    rows = [
        f"{name_of(n)},{_label_of(n)},{'test' if n < len(_DIRECTIONS) else 'train'}"
        for n in range(setting.videos)
    ]
    events = (f"{row},{_EVENT_SECONDS[0]},{_EVENT_SECONDS[1]}" for row in rows[:_FEW])
    (folder / "clips.csv").write_text("\n".join(["path,label,split", *rows]))
    (folder / "few.csv").write_text("\n".join(["path,label,split", *rows[:_FEW]]))
    (folder / "events.csv").write_text("\n".join(["path,label,split,start,end", *events]))


def _label_of(number: int) -> str:
    return list(_DIRECTIONS)[number % len(_DIRECTIONS)]
