"""The generated dataset holds what its description says, and no other clue to the class."""

from pathlib import Path

import numpy as np
import pytest

from twostream.datasets.catalog import open_catalog
from twostream.datasets.config import DataConfig, SquaresConfig
from twostream.datasets.squares import draw_clip, generate_squares
from twostream.storage import locate
from twostream.video.config import FrameConfig
from twostream.video.decode import read_frames

STEPS = {"right": {(1, 0)}, "left": {(-1, 0)}, "up": {(0, -1)}, "down": {(0, 1)}}
DIAGONALS = {(1, 1), (1, -1), (-1, 1), (-1, -1)}


def generated(folder, **settings):
    generate_squares(SquaresConfig(train_clips=3, test_clips=1, **settings), locate(folder))
    return {path.relative_to(folder): path.read_bytes() for path in folder.glob("*/*.mp4")}


def square(frames):
    """Where the square is. The background stays under 0.4, and noise seldom adds 0.13."""
    return frames.max(-1) > 0.53 * 255


def velocity(clip):
    """The (x, y) shift that best carries each frame's square onto the next one's."""
    masks = square(clip)
    shifts = [(x, y) for x in range(-3, 4) for y in range(-3, 4)]
    return max(shifts, key=lambda shift: (np.roll(masks[:-1], shift, (2, 1)) & masks[1:]).sum())


def sample(name, count, equal_luma=True):
    random = np.random.default_rng(0)
    return np.stack([draw_clip(name, equal_luma, random) for _ in range(count)])


def test_the_files_load_as_a_dataset_and_move_as_labelled(tmp_path):
    config = DataConfig(generate={"train_clips": 3, "test_clips": 1})
    catalog = open_catalog(config, locate(tmp_path))
    assert catalog.root == locate(
        tmp_path / "videos/squares-f594ea6d6903cb8c"
    )  # as version 0.1 named it
    assert catalog.classes == ("down", "green", "left", "red", "right", "up")
    assert [len(videos) for videos in catalog.subsets.values()] == [12, 6, 6]
    for video in catalog.samples:
        clip = np.stack(
            list(read_frames(Path(str(catalog.root), video.id), FrameConfig(short_side=None)))
        )
        assert clip.shape == (11, 32, 32, 3)
        steps = STEPS.get(catalog.classes[video.labels[0]], DIAGONALS)
        assert velocity(clip) in {(speed * x, speed * y) for x, y in steps for speed in (1, 2)}


def test_generation_is_seeded_and_happens_once(tmp_path):
    first = generated(tmp_path / "a")
    assert len(set(first.values())) == 24
    assert generated(tmp_path / "b") == first
    assert not set(generated(tmp_path / "c", seed=1).values()) & set(first.values())
    assert generated(tmp_path / "a", seed=1) == first


@pytest.mark.parametrize(("equal_luma", "gap"), [(True, 0), (False, (0.587 - 0.299) * 0.8 * 255)])
def test_the_luma_of_red_and_green(equal_luma, gap):
    clips = [sample(name, 10, equal_luma) for name in ("red", "green")]
    red, green = (clip[square(clip)].mean(0) @ [0.299, 0.587, 0.114] for clip in clips)
    assert green - red == pytest.approx(gap, abs=0.3 + gap / 50)  # published colours clip at 1


def test_the_square_is_equally_likely_anywhere_in_the_first_and_last_frame():
    masks = square(sample("right", 400)[:, [0, -1]])  # [clips, 2, H, W]
    by_column = masks.any(2).mean(0)
    assert np.abs(by_column - 8 / 32).max() < 0.08  # four standard errors
