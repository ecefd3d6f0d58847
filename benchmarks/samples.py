"""What the flow benchmark runs on."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from twostream.flow.flo import decode_flo

SIZE = 341, 256  # UCF101's frames at the default short side
FIELDS_A_CLIP = 10


class KnownPair(NamedTuple):
    frames: np.ndarray  # uint8 grey [2,H,W]
    truth: np.ndarray  # float32 [H,W,2]; a component of 1e9 or more means unknown

    def error(self, field: np.ndarray) -> float:
        known = np.abs(self.truth).max(axis=-1) < 1e9
        return distance(field[known], self.truth[known])


def distance(a: np.ndarray, b: np.ndarray) -> float:
    """The mean distance between the ends of two fields' vectors."""
    return float(np.linalg.norm(a - b, axis=-1).mean())


def grey(frames: np.ndarray) -> np.ndarray:
    return np.stack([cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames])


def read_clips(folder: Path, count: int) -> list[np.ndarray]:
    """RGB frames [11,H,W,3] from the middle of `count` videos, evenly spaced by name."""
    files = sorted(folder.rglob("*.avi"))
    if len(files) < count:
        raise SystemExit(f"{folder} has {len(files)} .avi files, and {count} are needed.")
    return [_middle_frames(files[(k + 1) * len(files) // count - 1]) for k in range(count)]


def read_middlebury(folder: Path) -> list[KnownPair]:
    pairs = []
    for truth in sorted(folder.glob("*/flow10.flo")):
        files = (truth.with_name(f"frame{number}.png") for number in (10, 11))
        frames = np.array([cv2.imread(str(file), cv2.IMREAD_COLOR_RGB) for file in files])
        pairs.append(KnownPair(grey(frames), decode_flo(truth.read_bytes())))
    if not pairs:
        raise SystemExit(f"{folder} has no subfolder with a flow10.flo.")
    return pairs


def _middle_frames(file: Path) -> np.ndarray:
    video, frames = cv2.VideoCapture(str(file)), []
    while (frame := video.read()[1]) is not None:
        frames.append(frame)
    start = (len(frames) - FIELDS_A_CLIP - 1) // 2
    if start < 0:
        raise SystemExit(f"{file} has only {len(frames)} frames that can be read.")
    middle = frames[start : start + FIELDS_A_CLIP + 1]
    return np.stack([cv2.resize(frame, SIZE)[..., ::-1] for frame in middle])
