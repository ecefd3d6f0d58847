"""Writing videos."""

from pathlib import Path

import av
import numpy as np
import pytest

from twostream.errors import InputError
from twostream.video.config import FrameConfig
from twostream.video.decode import probe, read_frames
from twostream.video.encode import write_video
from video_files import difference, panning, texture

AS_IS = FrameConfig(short_side=None)


@pytest.mark.parametrize("size", [(32, 32), (17, 23)])
def test_lossless_is_exact(tmp_path, size):
    frames = np.random.default_rng(0).integers(256, size=(5, *size, 3), dtype=np.uint8)
    write_video(tmp_path / "partial", iter(frames), 25, lossless=True)
    np.testing.assert_array_equal(list(read_frames(tmp_path / "partial", AS_IS)), frames)


def test_the_default_is_what_every_player_takes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path, frames = Path("take:1.mp4"), panning(8, 97, 129)
    write_video(path, (frame[:, ::-1] for frame in frames), 30_000 / 1001)
    with av.open(tmp_path / path) as container:
        stream = container.streams.video[0]
        assert (stream.codec_context.name, stream.pix_fmt) == ("h264", "yuv420p")
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")
    assert probe(path, AS_IS) == (130, 98, 30_000 / 1001, 8)
    decoded = np.array(list(read_frames(path, AS_IS)))[:, :97, :129]
    assert difference(decoded[:, :, ::-1], frames) < 4


def test_frames_must_exist_and_agree_in_size(tmp_path):
    with pytest.raises(InputError, match="at least one frame"):
        write_video(tmp_path / "a.mp4", [], 25)
    with pytest.raises(InputError, match="Frame 1 has shape"):
        write_video(tmp_path / "a.mp4", [texture(16, 16), texture(16, 32)], 25)
