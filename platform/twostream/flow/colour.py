"""Flow as colour, on the wheel of Baker et al. 2011: hue is direction, saturation is speed."""

import numpy as np

# Red, yellow, green, cyan, blue, magenta and red again, and where each sits on the wheel.
_CORNERS = np.array([(1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 1, 1), (0, 0, 1), (1, 0, 1), (1, 0, 0)])
_TURNS = np.array([0, 15, 21, 25, 36, 49, 55]) / 55
_STILL_PIXELS = 1.0  # below this, a field's largest motion is noise and stays pale


def colour_flow(field: np.ndarray, max_pixels: float | None = None) -> np.ndarray:
    """A field [...,2] as uint8 RGB [...,3]. Still is white, right is red, and left is cyan-blue.

    Motion of `max_pixels` or more is fully saturated; by default that is the field's largest.
    """
    x, y = field[..., 0], field[..., 1]
    speed = np.hypot(x, y)
    saturation = np.minimum(speed / (max_pixels or max(speed.max(), _STILL_PIXELS)), 1)
    turn = np.arctan2(y, x) / (2 * np.pi) % 1
    hue = np.stack([np.interp(turn, _TURNS, channel) for channel in _CORNERS.T], axis=-1)
    return np.rint(255 * (1 - saturation[..., None] * (1 - hue))).astype(np.uint8)
