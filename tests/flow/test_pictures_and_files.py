import cv2
import numpy as np
import pytest

from twostream import InputError
from twostream.flow.colour import colour_flow
from twostream.flow.flo import decode_flo, encode_flo

FIELD = np.random.default_rng(0).normal(0, 5, (5, 7, 2)).astype(np.float32)


@pytest.mark.parametrize(
    ("vector", "rgb"),
    [
        ((0, 0), (255, 255, 255)),
        ((4, 0), (255, 0, 0)),
        ((2, 0), (255, 128, 128)),
        ((40, 0), (255, 0, 0)),
        # Middlebury's own colours. Its wheel leaves out one of 55 steps, hence the tolerance.
        ((0, 4), (255, 229, 0)),
        ((-4, 0), (0, 209, 255)),
        ((0, -4), (88, 0, 255)),
    ],
)
def test_the_colour_wheel(vector, rgb):
    picture = colour_flow(np.array([[vector]], np.float32), max_pixels=4)
    assert picture.dtype == np.uint8
    np.testing.assert_allclose(picture[0, 0], rgb, atol=15)


def test_by_default_the_fastest_motion_is_saturated_but_noise_is_not():
    assert colour_flow(FIELD).min() == 0
    assert colour_flow(FIELD / 1000).min() > 240
    assert colour_flow(FIELD * 0).min() == 255


def test_flo_files_are_those_of_opencv(tmp_path):
    file = tmp_path / "field.flo"
    cv2.writeOpticalFlow(str(file), FIELD)
    assert encode_flo(FIELD) == file.read_bytes()
    np.testing.assert_array_equal(decode_flo(file.read_bytes()), FIELD)


@pytest.mark.parametrize("content", [b"", encode_flo(FIELD)[:-1], b"JUNK" + encode_flo(FIELD)[4:]])
def test_a_damaged_flo_file(content):
    with pytest.raises(InputError, match="not a whole"):
        decode_flo(content)
