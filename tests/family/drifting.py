"""A tiny dataset that either stream can learn alone, and that a flip does not relabel."""

import cv2
import numpy as np

from twostream.video.encode import write_video

SIDE, FRAMES = 64, 12
# The tint of a textured band, and the pixels that it drops each frame.
KINDS = {"rising": ((1, 0.2, 0.2), -2), "falling": ((0.2, 1, 0.2), 2), "still": ((0.2, 0.2, 1), 0)}


def write_drifting(root, kinds=KINDS, clips=6):
    """Class folders, in which a band of colour slides in front of a still, grey background."""
    rng = np.random.default_rng(0)

    def texture():
        blurred = cv2.GaussianBlur(rng.random((SIDE, SIDE)), (0, 0), 1.5)
        return cv2.normalize(blurred, None, 0, 255, cv2.NORM_MINMAX)[..., None]

    band = np.abs(np.arange(SIDE) - SIDE / 2)[:, None] < SIDE / 4
    for name, (tint, drop) in kinds.items():
        (root / name).mkdir(parents=True)
        for number in range(clips):
            front, back = texture() * tint, texture()
            frames = [np.where(band, np.roll(front, drop * t, 0), back) for t in range(FRAMES)]
            write_video(root / name / f"{name}{number}.mp4", np.uint8(frames), 25, lossless=True)
    return root
