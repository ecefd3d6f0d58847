"""The moving squares: six classes that neither colour nor motion can tell apart alone."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from twostream.datasets.config import SquaresConfig
from twostream.storage import Location
from twostream.video.encode import write_video

FRAMES, SIDE, SQUARE, FPS = 11, 32, 8, 25
_BACKGROUND, _NOISE = 0.4, 0.03
_WRITERS = 4

_DIAGONALS = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
_DIRECTIONS = {  # (x right, y down)
    "red": _DIAGONALS,
    "green": _DIAGONALS,
    "right": [(1, 0)],
    "left": [(-1, 0)],
    "up": [(0, -1)],
    "down": [(0, 1)],
}
_WHITE = (0.9, 0.9, 0.9)
_PUBLISHED_COLOURS = {"red": (1.0, 0.2, 0.2), "green": (0.2, 1.0, 0.2)}
# Luma weighs red 0.299 and green 0.587. Neither is near 0 or 1, where clipped noise would differ.
_EQUAL_LUMA_COLOURS = {"red": (0.9, 0.3, 0.3), "green": (0.3, 0.3 + 0.6 * 0.299 / 0.587, 0.3)}


def generate_squares(config: SquaresConfig, root: Location) -> None:
    """Write class folders of lossless clips and then `splits.csv`, unless that is there."""
    table = root / "splits.csv"
    if table.is_file():
        return

    def write_clip(name: str, subset: str, number: int) -> str:
        video = f"{name}/{subset}_{number:04d}.mp4"
        random = np.random.default_rng([config.seed, *video.encode()])
        with (root / video).writing() as path:
            write_video(path, draw_clip(name, config.equal_luma, random), FPS, lossless=True)
        return f"{video},{name},{subset}\n"

    counts = {"train": config.train_clips, "test": config.test_clips}
    clips = [
        (name, subset, n)
        for name in _DIRECTIONS
        for subset in counts
        for n in range(counts[subset])
    ]
    with ThreadPoolExecutor(_WRITERS) as pool:
        rows = "".join(pool.map(lambda clip: write_clip(*clip), clips))
    table.write_bytes(f"path,label,split\n{rows}".encode())


def draw_clip(name: str, equal_luma: bool, random: np.random.Generator) -> NDArray[np.uint8]:
    """One clip of a class: RGB [T, H, W, 3].

    The square starts anywhere and wraps at the edges, so no single frame hints at its direction.
    """
    colour = (_EQUAL_LUMA_COLOURS if equal_luma else _PUBLISHED_COLOURS).get(name, _WHITE)
    velocity = random.choice(_DIRECTIONS[name]) * random.integers(1, 3)
    corners = random.integers(SIDE, size=2) + np.arange(FRAMES)[:, None] * velocity  # [T, xy]
    covered = (np.arange(SIDE) - corners[:, :, None]) % SIDE < SQUARE  # [T, xy, SIDE]
    square = covered[:, 1, :, None] & covered[:, 0, None, :]  # [T, H, W]
    background = random.uniform(0, _BACKGROUND, (SIDE, SIDE, 3))
    clip = np.where(square[..., None], colour, background)
    clip += random.normal(0, _NOISE, clip.shape)
    return np.rint(clip.clip(0, 1) * 255).astype(np.uint8)
