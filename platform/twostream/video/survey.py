"""What one pass over a file's packets, and the decoding of its opening, tell of the whole video."""

from array import array
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from twostream.video.errors import VideoError
from twostream.video.frame_index import MAX_REORDERING, FrameIndex
from twostream.video.picture import Geometry
from twostream.video.source import Source, open_source
from twostream.video.timeline import DEFAULT_RATE, Clock, typical_rate

# These have one picture a packet, and keyframes that owe nothing to earlier pictures.
_INDEXABLE_CODECS = {
    *("h264", "hevc", "av1", "vp8", "vp9", "mpeg1video", "mpeg2video", "mpeg4", "msmpeg4v3"),
    *("mjpeg", "jpeg2000", "prores", "dnxhd", "dvvideo", "ffv1", "huffyuv", "utvideo"),
}
_OPENING_FRAMES = 2 * MAX_REORDERING
_MPEG4_PLACEHOLDER_BYTES = 8
_MPEG4_PICTURE_START = b"\x00\x00\x01\xb6"
_VP8_SHOWN = 0x10


class Survey(NamedTuple):
    geometry: Geometry
    clock: Clock
    packets: int  # that hold a picture
    seconds: float  # an estimate
    frame_index: FrameIndex | None  # None if only decoding can tell which frames there are


def survey(path: Path) -> Survey:
    """Remembered for the last few files, since a video is probed and then read, often in pieces."""
    status = path.stat()
    return _survey(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=8)
def _survey(path: Path, version: tuple[int, ...]) -> Survey:
    with open_source(path) as source:
        listing = _Listing(source)
        packets = listing.packets()
        frames = source.decode(packets)
        if (first := next(frames, None)) is None:
            raise VideoError("No frame of the video decodes: it is damaged or has none.")
        opening = [source.stamp(first)]
        for _ in range(_OPENING_FRAMES):
            # Decoding is slow, so it stops once the packets can be trusted to list the frames.
            in_doubt = first.interlaced_frame or listing.may_be_jumbled()
            if not in_doubt or (frame := next(frames, None)) is None:
                break
            opening.append(source.stamp(frame))
        for _ in packets:
            pass
        index = listing.index(opening)
        # Each field of an interlaced frame may have a packet, and some packets may have no stamp.
        lists_frames = len(listing.stamps) == listing.count and not first.interlaced_frame
        decoded = [stamp for stamp in opening if stamp is not None]
        clock = _clock(source, listing.stamps if index or lists_frames else decoded, opening[0])
        if len(listing.stamps) > 1:
            seconds = int(np.ptp(listing.stamps)) * clock.time_base + 1 / clock.rate
        else:
            seconds = listing.count / clock.rate
        geometry = Geometry.of(first, source.stream.sample_aspect_ratio)
        return Survey(geometry, clock, listing.count, float(seconds), index)


def _clock(source: Source, stamps: Sequence[int], origin: int | None) -> Clock:
    stream = source.stream
    if source.is_bare:  # Its rate is the codec's, and its stamps only count packets.
        rate = stream.codec_context.framerate or DEFAULT_RATE
        frames_a_packet = typical_rate(stamps, Fraction(1), stated=Fraction(1))
        return Clock(frames_a_packet / rate, origin or 0, rate)
    time_base = stream.time_base or Fraction(1)
    rate = typical_rate(stamps, time_base, stated=stream.average_rate or stream.guessed_rate)
    return Clock(time_base, origin or 0, rate)


class _Listing:
    """The timestamps of a source's packets, noted as they are read."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._indexable = source.codec in _INDEXABLE_CODECS
        self._keys = array("q")
        self.stamps = array("q")  # in the order of decoding
        self.count = 0

    def packets(self) -> Iterator[av.Packet]:
        for packet in self._source.packets():
            hidden = self._source.codec == "vp8" and not memoryview(packet)[0] & _VP8_SHOWN
            if not (hidden or packet.is_discard):
                self._note(packet)
            yield packet

    def _note(self, packet: av.Packet) -> None:
        self.count += 1
        stamp = self._source.stamp(packet)
        is_irregular = self._source.codec == "mpeg4" and not _holds_one_mpeg4_picture(packet)
        if stamp is None or is_irregular:
            self._indexable = False
        if stamp is not None:
            if len(self.stamps) > _OPENING_FRAMES and stamp < self.stamps[-_OPENING_FRAMES]:
                self._indexable = False  # The clock has restarted.
            self.stamps.append(stamp)
            if packet.is_keyframe:
                self._keys.append(stamp)

    def may_be_jumbled(self) -> bool:
        """Whether the decoder reorders frames although their stamps so far show no sign of it."""
        if self._source.stamps_follow_decoding or not self._reorder_depth():
            return False
        return list(self.stamps) == sorted(self.stamps)

    def index(self, opening: list[int | None]) -> FrameIndex | None:
        """An index, if the packets agree with the stamps of the first decoded frames."""
        if not self._indexable or opening[0] not in self.stamps:
            return None
        stamps = np.sort(self.stamps)
        if not (np.all(np.diff(stamps) > 0) and np.all(np.diff(self._keys) > 0)):
            return None
        listed = array("q", stamps[stamps >= opening[0]].tobytes())
        if list(listed[: len(opening)]) != opening:
            return None
        delay = self._reorder_depth() if self._source.stamps_follow_decoding else 0
        return FrameIndex(listed, self._keys, delay)

    def _reorder_depth(self) -> int:
        return self._source.stream.codec_context.reorder_depth


def _holds_one_mpeg4_picture(packet: av.Packet) -> bool:
    """DivX and Xvid may pack two pictures in one packet, or write a placeholder for none."""
    return packet.size > _MPEG4_PLACEHOLDER_BYTES and bytes(packet).count(_MPEG4_PICTURE_START) == 1
