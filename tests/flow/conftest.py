"""Scenes whose motion is known by construction."""

import cv2
import numpy as np
import pytest


@pytest.fixture(scope="session")
def panning():
    """Makes grey frames of a random landscape that moves by whole pixels, (x, y) a frame."""

    def make(x, y, height=64, width=80, count=2, seed=0):
        margin = count * max(abs(x), abs(y))
        size = width + 2 * margin, height + 2 * margin
        rng = np.random.default_rng(seed)
        octaves = (rng.random((size[1] // k + 2, size[0] // k + 2)) for k in (2, 4, 8, 16, 32))
        world = sum(cv2.resize(octave, size, interpolation=cv2.INTER_CUBIC) for octave in octaves)
        world = cv2.normalize(world, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
        views = (world[margin - t * y :, margin - t * x :] for t in range(count))
        return np.stack([view[:height, :width] for view in views])

    return make


@pytest.fixture(scope="session")
def distance():
    """The mean distance between two fields, or between a field and one vector."""
    return lambda a, b: np.linalg.norm(a - np.asarray(b), axis=-1).mean()
