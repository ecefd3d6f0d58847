"""One open video stream: its packets, its decoded frames, and the damage met on the way."""

import errno
import io
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import av
from av.codec.context import Flags
from av.container import InputContainer
from av.stream import Disposition

from twostream.video.errors import VideoError, unreadable_as_video_error
from twostream.video.truncation import is_cut_off, reaches_stated_end

MAX_PIXELS = 8192 * 8192

# Only formats that hold their own pictures: a playlist would have FFmpeg open what it names.
SELF_CONTAINED = {
    "format_whitelist": "mov,matroska,avi,mpeg,mpegts,mpegvideo,flv,asf,ogg,gif,mxf,dv,nut,rm,"
    "yuv4mpegpipe,ivf,h264,hevc,m4v,dhav",
    "protocol_whitelist": "none",
}
DECODER_OPTIONS = {"threads": "1", "max_pixels": str(MAX_PIXELS)}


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
        self.stream.codec_context.options = dict(DECODER_OPTIONS)
        self.stream.codec_context.thread_count = 1
        self.format = container.format.name.partition(",")[0]
        self.codec = self.stream.codec_context.codec.canonical_name
        # A bare stream has no container and so no timestamps. Its packets are numbered instead.
        self.is_bare = self.format in {"h264", "hevc"}
        self._packet_numbers = count()
        # AVI also stores only the order of decoding, and FFmpeg's guesses at the rest are jumbled.
        self.stamps_follow_decoding = self.is_bare or self.format == "avi"
        self.decoded_packets = 0
        self.damaged_frames = 0  # that the decoder has reported so far
        self.lost_frames = 0  # that an index lists, and that have not come out of the decoder

    def stamp(self, item: av.Packet | av.VideoFrame) -> int | None:
        """When it is shown, in ticks of the stream's clock."""
        return item.dts if self.stamps_follow_decoding else item.pts

    def packets(self) -> Iterator[av.Packet]:
        for packet in self.container.demux(self.stream):
            # MPEG-TS also raises the flag at the join of two intact recordings.
            if packet.is_corrupt and self.format != "mpegts":
                raise VideoError("The file is damaged or cut off: a frame's data is incomplete.")
            if packet.size:
                if self.is_bare:
                    packet.dts = next(self._packet_numbers)
                yield packet
            elif packet.dts is None and packet.pos is None:
                return  # This marks the end. PyAV may fail after it, if a stream began part-way.

    def decode(self, packets: Iterable[av.Packet]) -> Iterator[av.VideoFrame]:
        """The frames that a player shows, including those in which the decoder hid damage."""
        started, damaged_before_last, last_stamp = False, self.damaged_frames, None
        for packet in packets:
            started = started or packet.is_keyframe
            damaged_before_last, last_stamp = self.damaged_frames, self.stamp(packet)
            yield from self._decode_packet(packet, started)
        last_frames = self._decode_packet(None, started)
        ends_damaged = self.damaged_frames > damaged_before_last
        if ends_damaged and not reaches_stated_end(self.format, self.stream, last_stamp):
            raise VideoError("The file is cut off: its last frame is incomplete.")
        yield from last_frames

    def _decode_packet(self, packet: av.Packet | None, started: bool) -> list[av.VideoFrame]:
        self.decoded_packets += 1
        if started and self.codec == "hevc":
            # Otherwise one lost frame takes with it every frame up to the next keyframe.
            self.stream.codec_context.flags |= Flags.output_corrupt
        try:
            frames = self.stream.decode(packet)
        except av.MemoryError:
            raise
        except av.FFmpegError:
            self.damaged_frames += started  # A recording may well begin between two keyframes.
            return []
        if self.codec != "hevc":  # HEVC also flags every intact frame after a lost one.
            self.damaged_frames += sum(frame.is_corrupt for frame in frames)
        return frames


@contextmanager
def open_source(path: Path) -> Iterator[Source]:
    with unreadable_as_video_error(), _File(path) as file:
        if not os.fstat(file.fileno()).st_size:
            raise VideoError("The file is empty.")
        try:
            container = av.open(
                file,
                "r",
                options=DECODER_OPTIONS,
                container_options=SELF_CONTAINED,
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
