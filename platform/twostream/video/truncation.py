"""Whether a file is shorter than its container says. FFmpeg just stops early on such a file."""

import os
from typing import BinaryIO

import av
from av.container import InputContainer
from av.video.stream import VideoStream

_STATES_ITS_DURATION = {"avi", "matroska", "mov"}  # For others, FFmpeg measures what is there.
_DURATION_SLACK_FRAMES = 4  # The last frame to be decoded need not be the last to be shown.
_RIFF_SLACK = 8  # some writers count the chunk's own header in its size
_RIFF_UNKNOWN_SIZE = 0xFFFFFFFF
_TS_PACKET_BYTES = (188, 192, 204)


def is_cut_off(file: BinaryIO, container_format: str, stream: VideoStream) -> bool:
    """Goes by byte counts, because the frame counts of intact files are often wrong."""
    descriptor = file.fileno()
    size = os.fstat(descriptor).st_size
    match container_format:
        case "avi":
            return _riff_end(descriptor) > size + _RIFF_SLACK
        case "matroska":
            return _matroska_end(descriptor) > size
        case "mpegts":
            return all(size % packet for packet in _TS_PACKET_BYTES)
        case "mov":
            samples = stream.index_entries
            return len(samples) > 0 and (last := samples[len(samples) - 1]).pos + last.size > size
    return False


def reaches_stated_end(container_format: str, stream: VideoStream, stamp: int | None) -> bool:
    """Whether the header says that the video ends at about this timestamp."""
    assert isinstance(stream.container, InputContainer)
    rate, time_base = stream.average_rate, stream.time_base
    if container_format not in _STATES_ITS_DURATION or stamp is None or not (rate and time_base):
        return False
    ticks = stream.frames if container_format == "avi" else stream.duration
    stated = ticks * time_base if ticks else (stream.container.duration or 0) / av.time_base
    return 0 < stated <= stamp * time_base + _DURATION_SLACK_FRAMES / rate


def _riff_end(descriptor: int) -> int:
    """The end of the last RIFF chunk; an AVI file has one for each gigabyte."""
    end = 0
    while (header := os.pread(descriptor, 8, end)).startswith(b"RIFF"):
        length = int.from_bytes(header[4:], "little")
        if length == _RIFF_UNKNOWN_SIZE:
            break
        end += 8 + length + length % 2
    return end


def _matroska_end(descriptor: int) -> int:
    """The end of the segment that follows the EBML header; 0 if it was written as a stream."""
    end = 0
    for element in (b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"):
        header = os.pread(descriptor, 12, end)
        if len(header) < 12 or not header.startswith(element):
            return 0
        width = 9 - header[4].bit_length()  # leading zeros give the length field's own length
        unknown = (1 << 7 * width) - 1
        length = int.from_bytes(header[4 : 4 + width]) & unknown
        if length == unknown:
            return 0
        end += 4 + width + length
    return end
