"""Reading a folder of numbered pictures as a video."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

import av

from twostream.video.config import FrameConfig
from twostream.video.errors import VideoError, unreadable_as_video_error
from twostream.video.frame_folders import frame_files
from twostream.video.picture import Converter, Geometry, Picture
from twostream.video.source import DECODER_OPTIONS
from twostream.video.timeline import DEFAULT_RATE

_PNG_SIGNATURE = b"\x89PNG"


class FolderReader:
    """Pictures have no rate of their own, so they are taken to be at the wanted one."""

    def __init__(self, folder: Path, config: FrameConfig) -> None:
        self._files = frame_files(folder)
        self.convert = Converter(Geometry.of(_decode(self._files[0])), config.short_side)
        self.fps = config.fps or float(DEFAULT_RATE)
        self.estimated_frames = len(self._files)

    def times(self) -> Iterator[float]:
        return (position / self.fps for position in range(len(self._files)))

    def read(self, positions: Sequence[int]) -> Iterator[tuple[float, Picture]]:
        """The time and the picture at each of these rising positions, until the video ends."""
        for position in takewhile(lambda position: position < len(self._files), positions):
            yield position / self.fps, self.convert(_decode(self._files[position]))


def _decode(file: Path) -> av.VideoFrame:
    with unreadable_as_video_error():
        content = file.read_bytes()
    decoder = av.CodecContext.create("png" if content.startswith(_PNG_SIGNATURE) else "mjpeg", "r")
    assert isinstance(decoder, av.VideoCodecContext)
    decoder.options = DECODER_OPTIONS | {"err_detect": "explode"}
    try:
        return decoder.decode(av.Packet(content))[0]
    except (av.FFmpegError, IndexError):
        raise VideoError(
            f"The frame {file.name} is damaged, too large, or not a JPEG or PNG picture."
        ) from None
