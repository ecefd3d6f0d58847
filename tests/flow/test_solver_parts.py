"""The solver's shortcuts, against the plain thing that each stands for."""

import cv2
import numpy as np
import pytest

from twostream.flow.tvl1 import classic, filters, primal_dual, team
from twostream.flow.tvl1.layout import HALO, level_at, plan_levels, planes_in, workspace_shape
from twostream.flow.tvl1.schedules import SCHEDULES

HEIGHT, WIDTH = 13, 18
SCHEDULE = SCHEDULES["tvl1"]
LEVELS = plan_levels(HEIGHT, WIDTH, SCHEDULE)
LEVEL = level_at(LEVELS, 0)


def image_in(plane, level=LEVEL):
    return plane[level.start : level.stop].reshape(level.height, -1)[:, HALO : HALO + level.width]


def random_planes():
    """Called from Python, the solver's functions run uncompiled on these."""
    planes, rng = planes_in(np.zeros(workspace_shape(LEVELS), np.float32)), np.random.default_rng(0)
    for plane in planes:
        image_in(plane)[:] = rng.random((HEIGHT, WIDTH))
    return planes


def test_the_classic_median_is_the_true_one():
    planes = random_planes()
    expected = cv2.medianBlur(image_in(planes.u).copy(), 5)
    classic.exact_median(planes.u, planes.scratch, LEVEL)
    np.testing.assert_array_equal(image_in(planes.u), expected)


def test_blur_is_gaussian_with_a_repeated_border():
    planes = random_planes()
    expected = cv2.GaussianBlur(image_in(planes.u), (9, 9), 1.3, borderType=cv2.BORDER_REPLICATE)
    filters.blur(planes.u, planes.u, planes.scratch, SCHEDULE.settings.shading, LEVEL)
    np.testing.assert_allclose(image_in(planes.u), expected, atol=1e-4)


@pytest.mark.parametrize("width", [17, 18, 19, 35])
@pytest.mark.parametrize("method", ["tvl1", "tvl1-classic"])
def test_enlarging_is_bilinear(method, width):
    levels = plan_levels(20, width, SCHEDULES[method]._replace(min_side=7))
    fine, coarse = level_at(levels, 0), level_at(levels, 1)
    planes = planes_in(np.full(workspace_shape(levels), 9, np.float32))
    source = image_in(planes.u, coarse)
    source[:] = np.random.default_rng(0).random(source.shape)
    steps = np.float32(coarse.width / fine.width), np.float32(coarse.height / fine.height)
    filters.resize(planes.u, planes.scratch, steps, np.float32(1), coarse, fine)
    np.testing.assert_allclose(image_in(planes.u, fine), cv2.resize(source, (width, 20)), atol=1e-5)


@pytest.mark.parametrize("method", ["tvl1", "tvl1-fast"])
@pytest.mark.parametrize("band", [16, 100])
def test_iterating_in_bands_changes_nothing(band, method, monkeypatch):
    whole, banded, settings = random_planes(), random_planes(), SCHEDULES[method].settings
    monkeypatch.setattr(team.band_pixels, "__wrapped__", lambda: 10**9)
    for _ in range(3):
        primal_dual.iterate(1, settings, whole, LEVEL)
    monkeypatch.setattr(team.band_pixels, "__wrapped__", lambda: band)
    primal_dual.iterate(3, settings, banded, LEVEL)
    np.testing.assert_array_equal(banded, whole)
