"""Starting part-way through a video, with the very frames that reading from its start gives.

A seek needs the number of the frame that it lands on. Where every packet holds one frame, the
packets' timestamps give that without decoding. Other videos get no index.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, dropwhile, islice, pairwise
from pathlib import Path

import av
from av.video.frame import PictureType

from twostream.video.errors import VideoError
from twostream.video.source import Source, open_source

# Codecs with one picture a packet, whose keyframes owe nothing to earlier pictures.
_SEEKABLE_CODECS = {
    *("h264", "hevc", "av1", "vp8", "vp9", "mpeg1video", "mpeg2video", "mpeg4", "msmpeg4v3"),
    *("mjpeg", "prores", "dnxhd", "dvvideo", "ffv1", "huffyuv", "utvideo"),
}
# Containers that stamp every packet. In others, such as MPEG-PS, FFmpeg infers stamps from the
# packets before, so those are read, though not decoded.
_SEEKABLE_FORMATS = {"mov", "matroska", "avi", "mpegts", "flv"}
_MAX_REORDERING = 16  # frames; the most that H.264 and HEVC allow
_MPEG4_PLACEHOLDER_BYTES = 8
_MPEG4_PICTURE_START = b"\x00\x00\x01\xb6"
_VP8_SHOWN = 0x10


@dataclass(frozen=True)
class FrameIndex:
    stamps: Sequence[int]  # of each frame, by its number; rising
    keys: Sequence[int]  # the stamps of the packets at which decoding can start; rising

    def seek(self, source: Source, number: int) -> tuple[int, Iterator[av.VideoFrame]] | None:
        """Frames from a keyframe at or before frame `number`, and that keyframe's number.

        None if the seek cannot be trusted; `source` is then in no known position.
        """
        key = self.key_before(number)
        try:
            source.stream.codec_context.flush_buffers()
            if source.format in _SEEKABLE_FORMATS:
                # Containers seek by differing clocks, so aim a keyframe early.
                source.container.seek(self.keys[max(key - 1, 0)], stream=source.stream)
            packets = dropwhile(lambda p: source.stamp(p) != self.keys[key], source.packets())
            frames = source.decode(packets)
            first = next(frames, None)
        except (av.FFmpegError, VideoError):
            return None
        if first is None or not first.key_frame or first.pict_type != PictureType.I:
            return None
        stamp = source.stamp(first)
        if stamp is None:
            return None
        landed = bisect_left(self.stamps, stamp)
        if landed > number or self.stamps[landed] != stamp:
            return None
        return landed, chain([first], frames)

    def key_before(self, number: int) -> int:
        """The place in `keys` of the last keyframe that is surely shown by frame `number`."""
        return bisect_right(self.keys, self.stamps[max(number - _MAX_REORDERING, 0)]) - 1

    def confirm(self, number: int, stamp: int | None) -> None:
        """Check the last frame of a piece, since the next piece will go by this index."""
        if number < len(self.stamps) and self.stamps[number] != stamp:
            raise VideoError("The file is damaged: some of the frames it lists do not decode.")


def frame_index(path: Path) -> FrameIndex | None:
    status = path.stat()
    return _read_index(path, (status.st_ino, status.st_size, status.st_mtime_ns))


@lru_cache(maxsize=8)
def _read_index(path: Path, version: tuple[int, ...]) -> FrameIndex | None:
    try:
        with open_source(path) as source:
            index = _index_packets(source)
        if index is None:
            return None
        with open_source(path) as source:
            frames = islice(source.decode(source.packets()), 2 * _MAX_REORDERING)
            opening = [source.stamp(frame) for frame in frames]
    except VideoError:  # reported by whichever read reaches the damage
        return None
    # The opening shows how many packets pass before the first frame, and that no frame takes two.
    if not opening or opening[0] not in index.stamps:
        return None
    stamps = index.stamps[index.stamps.index(opening[0]) :]
    return FrameIndex(stamps, index.keys) if list(stamps[: len(opening)]) == opening else None


def _index_packets(source: Source) -> FrameIndex | None:
    codec = source.stream.codec_context.codec.canonical_name
    if codec not in _SEEKABLE_CODECS:
        return None
    stamps, keys = array("q"), array("q")
    for packet in source.packets():
        stamp = source.stamp(packet)
        if stamp is None or (codec == "mpeg4" and not _holds_one_mpeg4_picture(packet)):
            return None
        if packet.is_discard or (codec == "vp8" and not memoryview(packet)[0] & _VP8_SHOWN):
            continue
        if len(stamps) > 2 * _MAX_REORDERING and stamp < stamps[-2 * _MAX_REORDERING]:
            return None  # the clock restarted
        stamps.append(stamp)
        if packet.is_keyframe:
            keys.append(stamp)
    stamps = array("q", sorted(stamps))
    rising = all(a < b for a, b in chain(pairwise(stamps), pairwise(keys)))
    return FrameIndex(stamps, keys) if rising else None


def _holds_one_mpeg4_picture(packet: av.Packet) -> bool:
    """DivX and Xvid may pack two pictures in one packet, or write a placeholder for none."""
    return packet.size > _MPEG4_PLACEHOLDER_BYTES and bytes(packet).count(_MPEG4_PICTURE_START) == 1
