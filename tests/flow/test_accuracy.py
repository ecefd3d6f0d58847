"""The methods against true flow, and against independent implementations."""

from itertools import product

import cv2
import numpy as np
import pytest

from shared_data import DATA, needs_data
from twostream import compute_flow


def opencv_dis(first, second):
    return cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(first, second, None)


def middlebury_error(solve):
    errors = []
    for folder in sorted((DATA / "middlebury").iterdir()):
        images = [cv2.imread(str(folder / f"frame{n}.png")) for n in (10, 11)]
        field = solve(*(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) for image in images))
        truth = cv2.readOpticalFlow(str(folder / "flow10.flo"))
        known = np.abs(truth).max(axis=-1) < 1e9
        errors.append(np.linalg.norm(field[known] - truth[known], axis=-1).mean())
    return np.mean(errors)


def ours(method):
    return lambda first, second: compute_flow([first, second], method)[0]


@needs_data
@pytest.mark.parametrize(
    ("method", "share"), [("tvl1", 0.8), ("tvl1-fast", 1), ("tvl1-fine", 0.6), ("brox", 1.1)]
)
def test_error_as_a_share_of_dis(method, share):
    assert middlebury_error(ours(method)) <= share * middlebury_error(opencv_dis)


@needs_data
def test_classic_has_the_error_of_opencv():
    # Measured with cv2.optflow.DualTVL1OpticalFlow, which is only in the contrib wheel.
    assert middlebury_error(ours("tvl1-classic")) == pytest.approx(1.01, abs=0.02)


@pytest.mark.parametrize("method", ["tvl1", "tvl1-fast", "tvl1-fine"])
@pytest.mark.parametrize("motion", [(40, 0), (-25, 30), (5, -45)])
def test_fast_pans(method, motion, panning, distance):
    assert distance(compute_flow(panning(*motion, 256, 341), method), motion) < 0.2


@pytest.mark.parametrize("method", ["tvl1", "tvl1-fast", "tvl1-fine"])
def test_a_turn_and_a_zoom_in_changing_light(method, panning, distance):
    first, _ = panning(0, 0, 160, 200)
    matrix = cv2.getRotationMatrix2D((90, 70), angle=2, scale=1.03)
    second = cv2.warpAffine(first, matrix, (200, 160), None, cv2.INTER_LANCZOS4, cv2.BORDER_REFLECT)
    y, x = np.mgrid[:160, :200]
    truth = np.dstack([x, y, np.ones_like(x)]) @ matrix.T - np.dstack([x, y])
    (field,) = compute_flow([first, cv2.add(second, 5)], method)
    assert distance(field[8:-8, 8:-8], truth[8:-8, 8:-8]) < 0.15


def test_block_matching_against_its_definition():
    # Two colours make many ties.
    first, second = np.random.default_rng(0).choice([0, 255], (2, 9, 11, 3), p=[0.95, 0.05])
    (field,) = compute_flow(np.array([first, second], np.uint8), "block")
    offsets = list(product(range(-2, 3), repeat=2))
    for y, x in np.ndindex(9, 11):
        rows, columns = np.add(offsets, (y, x)).T
        window = first[rows % 9, columns % 11]
        ranks = {
            (u, v): (
                ((second[(rows + v) % 9, (columns + u) % 11] - window) ** 2).sum(),
                u**2 + v**2,
            )
            for u, v in offsets
        }
        assert ranks[tuple(field[y, x])] == min(ranks.values())
