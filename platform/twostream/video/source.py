"""One open video stream: its packets and decoded frames, with damage turned into errors."""

import errno
import io
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition

from twostream.video.errors import VideoError
from twostream.video.truncation import is_cut_off

MAX_PIXELS = 8192 * 8192
_DEFAULT_RATE = Fraction(25)

# Only formats that hold their own pictures: a playlist would have FFmpeg open what it names.
_SELF_CONTAINED = {
    "format_whitelist": "mov,matroska,avi,mpeg,mpegts,mpegvideo,flv,asf,ogg,gif,mxf,dv,nut,rm,"
    "yuv4mpegpipe,ivf,h264,hevc,m4v",
    "protocol_whitelist": "none",
}
_DECODER_OPTIONS = {"threads": "1", "max_pixels": str(MAX_PIXELS)}


class _File(io.FileIO):
    """Reads for FFmpeg, so that the disk's failures are Python's and FFmpeg's are the content's."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.name = "video"  # FFmpeg would look for a protocol or a pattern in the real one

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        try:
            return super().seek(offset, whence)
        except OSError:  # an impossible offset, read from a damaged index
            return -errno.EINVAL


class Source:
    """The first video stream of a container."""

    def __init__(self, container: InputContainer) -> None:
        streams = [
            stream
            for stream in container.streams.video
            if not stream.disposition & Disposition.attached_pic  # an audio file's cover
        ]
        if not streams:
            raise VideoError("The file has no video stream.")
        self.container, self.stream = container, streams[0]
        if self.stream.codec_context is None:
            raise VideoError("FFmpeg has no decoder for the video's codec.")
        refuse_oversize(self.stream.width, self.stream.height)
        self.stream.codec_context.options = dict(_DECODER_OPTIONS)
        self.stream.codec_context.thread_count = 1
        self.rate = self.stream.average_rate or self.stream.guessed_rate or _DEFAULT_RATE
        self.time_base = self.stream.time_base or 1 / self.rate
        self.format = container.format.name.partition(",")[0]

    @property
    def seconds(self) -> float:
        """The length according to the header; 0 if it gives none."""
        if self.stream.duration:
            return float(self.stream.duration * self.time_base)
        return (self.container.duration or 0) / av.time_base

    def stamp(self, item: av.Packet | av.VideoFrame) -> int | None:
        """When it is shown, in `time_base`. AVI does not say, and FFmpeg's guesses are jumbled."""
        return item.dts if self.format == "avi" else item.pts

    def packets(self) -> Iterator[av.Packet]:
        for packet in self.container.demux(self.stream):
            # MPEG-TS also raises the flag at the join of two sound recordings.
            if packet.is_corrupt and self.format != "mpegts":
                raise VideoError("The file is damaged or cut off: a frame's data is incomplete.")
            if packet.size:
                yield packet

    def decode(self, packets: Iterable[av.Packet]) -> Iterator[av.VideoFrame]:
        for frame in self._decode(packets):
            if frame.is_corrupt:
                raise VideoError("The file is damaged or cut off: a frame decodes with errors.")
            yield frame

    def _decode(self, packets: Iterable[av.Packet]) -> Iterator[av.VideoFrame]:
        started = False
        for packet in packets:
            started = started or packet.is_keyframe
            try:
                yield from self.stream.decode(packet)
            except av.InvalidDataError:
                if started:  # a recording may well begin between two keyframes
                    raise
        yield from self.stream.decode(None)


@contextmanager
def open_source(path: Path) -> Iterator[Source]:
    with _File(path) as file:
        if not os.fstat(file.fileno()).st_size:
            raise VideoError("The file is empty.")
        try:
            container = av.open(
                file,
                "r",
                options=_DECODER_OPTIONS,
                container_options=_SELF_CONTAINED,
                metadata_errors="ignore",
            )
        except av.FFmpegError:
            raise VideoError(
                "The file is not a video in a supported format, or its header or index is missing."
            ) from None
        with container:
            source = Source(container)
            if is_cut_off(file, source.format, source.stream):
                raise VideoError("The file is cut off: it is shorter than its header says.")
            try:
                yield source
            except av.FFmpegError as error:
                raise VideoError(
                    f"The file is damaged or cannot be decoded (FFmpeg: {error.strerror})."
                ) from None


def refuse_oversize(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise VideoError(f"Frames of {width}x{height} are over the limit of {MAX_PIXELS:,} pixels.")
