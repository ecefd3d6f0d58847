"""HLG and PQ videos, made from known light by the equations of ITU-R BT.2100 and BT.2087."""

import av
import numpy as np
import pytest

from twostream.video.config import FrameConfig
from twostream.video.decode import read_frames
from video_files import difference, texture

PQ, HLG, BT2020 = 16, 18, 9
BT709_TO_BT2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
LUMA = np.array([0.2627, 0.6780, 0.0593])


def signal_of(nits, curve):
    if curve == PQ:
        power = (nits / 10_000) ** (2610 / 16384)
        return ((3424 + 2413 * 32 * power) / (4096 + 2392 * 32 * power)) ** (2523 / 32)
    scene = (nits / 1000) ** (1 / 1.2)  # The gamma is on each channel, as FFmpeg applies it.
    bright = 0.17883277 * np.log(np.maximum(12 * scene, 1) - 0.28466892) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), bright)


def shown(path, nits, curve, short_side=None, rotation=0):
    """What is read from a video of this light, which is BT.2020 RGB [H, W, 3]."""
    signal = signal_of(nits, curve)
    luma = signal @ LUMA
    blue, red = (signal[..., 2] - luma) / 1.8814, (signal[..., 0] - luma) / 1.4746
    planes = np.stack([64 + 876 * luma, 512 + 896 * blue, 512 + 896 * red])
    height, width = luma.shape
    frame = av.VideoFrame(width, height, "yuv444p10le")
    for plane, codes in zip(frame.planes, planes.round(), strict=True):
        np.frombuffer(plane, np.uint16).reshape(height, -1)[:, :width] = codes
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 25, {"qp": "0"}, width=width, height=height)
        stream.pix_fmt, stream.color_trc = "yuv444p10le", curve
        stream.colorspace = stream.color_primaries = BT2020
        stream.set_display_rotation(rotation)
        container.mux([*stream.encode(frame), *stream.encode()])
    return next(read_frames(path, FrameConfig(short_side=short_side)))


@pytest.mark.parametrize("curve", [PQ, HLG])
def test_a_scene_looks_like_its_sdr_original(tmp_path, curve):
    nits = 203 * (texture(96, 128) / 255) ** 2.4 @ np.transpose(BT709_TO_BT2020)
    frame = shown(tmp_path / "a.mov", nits, curve, short_side=48, rotation=90)
    assert frame.dtype == np.uint8 and frame.flags.c_contiguous
    assert difference(frame, np.rot90(texture(48, 64))) < 1.5


@pytest.mark.parametrize("curve", [PQ, HLG])
def test_highlights_are_compressed_and_not_clipped(tmp_path, curve):
    nits = np.repeat([0, 203 * 0.5**2.4, 203, 300, 1000], 16)[None, :, None] * np.ones((16, 1, 3))
    black, grey, white, brighter, peak = shown(tmp_path / "a.mov", nits, curve)[8, 8::16, 1]
    assert black == 0 and 126 <= grey <= 129 and 240 <= white < brighter < peak
