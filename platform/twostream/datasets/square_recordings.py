"""Long recordings of one square, whose colour and direction mark events at exact times."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from twostream.datasets.config import RecordingsConfig
from twostream.storage import Location
from twostream.video.encode import write_video

SIDE, SQUARE = 48, 16
SPEED = 30  # pixels a second
FLASH_SECONDS = 0.3  # centred on the flash's time, and long enough for any rate to catch

# All three are equally bright, so that grey flow cannot see a change of colour.
_RED, _GREEN = (0.9, 0.3, 0.3), (0.3, 0.3 + 0.6 * 0.299 / 0.587, 0.3)
_GREY = (0.3 + 0.6 * 0.299,) * 3
_COLOURS = {"red": _RED, "green": _GREEN}
_DIRECTIONS = {"right": (1, 0), "down": (0, 1)}  # (x right, y down)
_FLASH, _BACKGROUND = (0.0, 0.0, 0.75), 0.2
_EVENT_SECONDS, _PAUSE_SECONDS = (1.5, 3.0), (1.0, 2.0)


class Cue(NamedTuple):
    start: float
    end: float
    label: str  # red, green, right, down or flash


def generate_recordings(config: RecordingsConfig, root: Location) -> None:
    """Write lossless recordings, and then `splits.csv` with their events."""
    lines = ["path,start,end,label\n"]
    for number in range(config.recordings):
        video, cues = f"recording_{number:03d}.mp4", schedule(config, number)
        times = np.arange(round(config.seconds * config.fps)) / config.fps
        with (root / video).writing() as path:
            write_video(path, (draw_frame(cues, t) for t in times), config.fps, lossless=True)
        lines += (f"{video},{start},{end},{label}\n" for start, end, label in cues)
    (root / "splits.csv").write_bytes("".join(lines).encode())


def schedule(config: RecordingsConfig, number: int) -> list[Cue]:
    """The sorted events of one recording. Its rate has no say in them."""
    random = np.random.default_rng([config.seed, number])
    colours, directions = list(_COLOURS), list(_DIRECTIONS)
    tracks = [colours, directions] if config.overlap else [colours + directions]
    tracks[0] += ["flash"] * config.flashes
    return sorted(cue for labels in tracks for cue in _track(labels, config.seconds, random))


def _track(labels: list[str], seconds: float, random: np.random.Generator) -> Iterator[Cue]:
    """Events with pauses between them, in rounds that each have every label once."""
    end = 0.0
    while True:
        for label in random.permutation(labels).tolist():
            start = round(end + random.uniform(*_PAUSE_SECONDS), 2)
            end = start if label == "flash" else round(start + random.uniform(*_EVENT_SECONDS), 2)
            if end > seconds - _PAUSE_SECONDS[0]:
                return
            yield Cue(start, end, label)


def draw_frame(cues: Sequence[Cue], time: float) -> NDArray[np.uint8]:
    """The picture at `time` seconds, RGB [H, W, 3]. Between events the square is grey and still.

    It wraps at the edges and stays where it stops, so no single frame shows whether it moves.
    """
    corner, colour, background = np.zeros(2), _GREY, _background()
    for start, end, label in cues:
        if label in _DIRECTIONS and start < time:
            corner += np.multiply(_DIRECTIONS[label], SPEED * (min(time, end) - start))
        elif label in _COLOURS and start <= time < end:
            colour = _COLOURS[label]
        elif label == "flash" and abs(time - start) <= FLASH_SECONDS / 2:
            background = background + _FLASH
    # An edge covers a part of its pixel, so that motion is smooth at any rate.
    inset = (np.arange(SIDE) + 1 - corner[:, None]) % SIDE  # [xy, SIDE]
    covered = np.minimum(inset, SQUARE + 1 - inset).clip(0, 1)
    square = np.outer(covered[1], covered[0])[..., None]  # [H, W, 1]
    return np.rint(255 * (square * colour + (1 - square) * background)).astype(np.uint8)


@cache
def _background() -> NDArray[np.float64]:
    return np.random.default_rng(0).uniform(0, _BACKGROUND, (SIDE, SIDE, 3))
