"""One video's flow, to look at or to hand to another program."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from twostream.extraction.fields import require_two_frames
from twostream.flow.colour import colour_flow
from twostream.flow.estimator import Estimator
from twostream.flow.flo import encode_flo
from twostream.storage import Location
from twostream.video.config import FrameConfig
from twostream.video.decode import probe, read_frames
from twostream.video.encode import write_video

_FULL_COLOUR_AT = 1 / 32  # of the short side a frame; fixed, so that colours compare across frames


def write_side_by_side(
    video: Path, frames: FrameConfig, estimator: Estimator, out: Location
) -> int:
    """Returns the number of fields."""
    count = 0

    def pictures() -> Iterator[np.ndarray]:
        nonlocal count
        for frame, field in _frames_with_fields(video, frames, estimator):
            count += 1
            yield np.hstack([frame, colour_flow(field, min(frame.shape[:2]) * _FULL_COLOUR_AT)])

    with out.writing() as path:
        write_video(path, pictures(), probe(video, frames).fps)
    return count


def write_flo_files(video: Path, frames: FrameConfig, estimator: Estimator, out: Location) -> int:
    """File t leads from frame t to t+1. Returns the number of fields."""
    count = 0
    for _, field in _frames_with_fields(video, frames, estimator):
        (out / f"{count:06d}.flo").write_bytes(encode_flo(field))
        count += 1
    return count


def _frames_with_fields(
    video: Path, config: FrameConfig, estimator: Estimator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    frames = read_frames(video, config)
    batch = list(islice(frames, estimator.batch_pairs + 1))
    require_two_frames(len(batch))
    while len(batch) > 1:
        yield from zip(batch, estimator(np.stack(batch)), strict=False)
        batch = [batch[-1], *islice(frames, estimator.batch_pairs)]
