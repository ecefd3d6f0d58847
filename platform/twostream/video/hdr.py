"""HLG and PQ pictures as an ordinary screen should show them, after ITU-R BT.2100 and BT.2408."""

from functools import cache

import cv2
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc
from numpy.typing import NDArray

HDR_CURVES = {ColorTrc.ARIB_STD_B67, ColorTrc.SMPTE2084}  # HLG and PQ
HDR_BITS = 12

_WHITE_NITS = 203  # This is the white of paper in HDR, and it is what becomes SDR's white.
_HLG_PEAK_NITS, _PQ_PEAK_NITS = 1000, 10_000
_HLG_SYSTEM_GAMMA, _SDR_GAMMA = 1.2, 2.4
_KNEE = 0.8  # Light up to this share of white is kept, and all that is brighter shares the rest.
_STEPS_TO_WHITE = 2048  # in the table of SDR levels

_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)
_TO_BT709: dict[int, np.ndarray] = {
    ColorPrimaries.BT709: np.eye(3),
    ColorPrimaries.SMPTE432: np.array(  # Display P3
        [[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]]
    ),
}


def to_sdr(signal: NDArray[np.uint16], curve: int, primaries: int) -> NDArray[np.uint8]:
    """RGB [H, W, 3] of `HDR_BITS` bits, as 8-bit RGB [H, W, 3] in BT.709."""
    light = _light_of_each_code(curve).take(signal, mode="clip")
    squares = cv2.transform(light, _TO_BT709.get(primaries, _BT2020_TO_BT709) * _STEPS_TO_WHITE**2)
    steps = np.sqrt(squares.clip(0, out=squares), out=squares).astype(np.intp)
    return _level_of_each_step().take(steps, mode="clip")


@cache
def _light_of_each_code(curve: int) -> NDArray[np.float32]:
    """The light on an HDR screen, where white is 1."""
    signal = np.linspace(0, 1, 2**HDR_BITS)
    if curve == ColorTrc.SMPTE2084:
        power = signal ** (1 / 78.84375)
        ratio = np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)
        nits = _PQ_PEAK_NITS * ratio ** (1 / 0.1593017578125)
    else:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        scene = np.where(signal <= 0.5, signal**2 / 3, bright)
        # The gamma goes on each channel, as in FFmpeg's zscale, rather than on luminance.
        nits = _HLG_PEAK_NITS * scene**_HLG_SYSTEM_GAMMA
    return (nits / _WHITE_NITS).astype(np.float32)


@cache
def _level_of_each_step() -> NDArray[np.uint8]:
    """SDR levels at even steps of the square root of light, which are fine enough in shadows."""
    light = (np.arange(8 * _STEPS_TO_WHITE) / _STEPS_TO_WHITE) ** 2
    excess = np.maximum(light - _KNEE, 0) / (1 - _KNEE)
    compressed = np.minimum(light, _KNEE) + (1 - _KNEE) * excess / (1 + excess)
    return np.rint(255 * compressed ** (1 / _SDR_GAMMA)).astype(np.uint8)
