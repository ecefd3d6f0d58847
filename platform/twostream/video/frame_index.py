"""A video's frames by number, so that any of them can be found without decoding the others."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, dropwhile

import av
from av.video.frame import PictureType

from twostream.video.errors import VideoError
from twostream.video.source import Source

MAX_REORDERING = 16  # frames; the most that H.264 and HEVC allow

# Other formats are searched by reading their packets, which is still far cheaper than decoding.
_SEEKABLE_FORMATS = {"mov", "matroska", "avi", "mpegts", "flv"}
_SEEK_COST_FRAMES = 6


class SeekError(Exception):
    """A seek did not land where the index said. The source is then in no known position."""


@dataclass(frozen=True)
class FrameIndex:
    stamps: Sequence[int]  # of each frame, by its number; rising
    keys: Sequence[int]  # the stamps of the packets at which decoding can start; rising
    # Where stamps follow the order of decoding, a frame gets the stamp of the packet that comes
    # this many after its own, so the last frames get none.
    delay: int

    def __len__(self) -> int:
        return len(self.stamps) + self.delay

    def stamp(self, number: int) -> int | None:
        return self.stamps[number] if number < len(self.stamps) else None

    def number(self, stamp: int | None) -> int | None:
        if stamp is None:
            return None
        number = bisect_left(self.stamps, stamp)
        return number if self.stamp(number) == stamp else None

    def is_worth_seeking(self, source: Source, current: int, wanted: int) -> bool:
        """Whether a keyframe lies far enough after frame `current`, on the way to `wanted`."""
        key = self._key_before(wanted)
        skipped = 0 if key < 0 else bisect_left(self.stamps, self.keys[key]) - current
        # A search cannot go back to a packet that the decoder has been given already.
        read_ahead = 0 if source.format in _SEEKABLE_FORMATS else MAX_REORDERING
        return skipped > _SEEK_COST_FRAMES + read_ahead

    def seek(self, source: Source, wanted: int) -> tuple[Iterator[av.VideoFrame], int]:
        """Frames from a keyframe at or before frame `wanted`, and that keyframe's number."""
        key = self._key_before(wanted)
        try:
            source.stream.codec_context.flush_buffers()
            if source.format in _SEEKABLE_FORMATS:
                # Containers seek by differing clocks, so aim a keyframe early.
                source.container.seek(self.keys[max(key - 1, 0)], stream=source.stream)
            packets = dropwhile(lambda p: source.stamp(p) != self.keys[key], source.packets())
            frames = source.decode(packets)
            first = next(frames)
        except (av.FFmpegError, VideoError, StopIteration):
            raise SeekError from None
        landed = self.number(source.stamp(first))
        # Damage in a keyframe is hidden with earlier frames, which a seek has not decoded.
        stands_alone = first.key_frame and first.pict_type == PictureType.I and not first.is_corrupt
        if not stands_alone or landed is None or landed > wanted:
            raise SeekError
        return chain([first], frames), landed

    def align(
        self, source: Source, frames: Iterable[av.VideoFrame], number: int
    ) -> Iterator[tuple[av.VideoFrame, int | None]]:
        """Each listed frame from `number` on, with its stamp.

        Where one does not decode, the picture before it stays, as it does in a player. So a lost
        frame never shifts the numbers of later ones.
        """
        previous = None
        for frame in frames:
            listed = self.number(source.stamp(frame))
            if number == len(self) or (listed is not None and listed < number):
                continue
            for lost in range(number, listed or number):
                source.lost_frames += 1
                yield previous or frame, self.stamp(lost)
            number, previous = (listed or number) + 1, frame
            yield frame, self.stamp(number - 1)
        if previous is None or len(self) - number > 1:
            raise VideoError("The file is damaged or cut off: its last frames do not decode.")
        if number < len(self):
            yield previous, self.stamp(number)

    def _key_before(self, number: int) -> int:
        """The place in `keys` of the last keyframe that is surely shown by frame `number`."""
        margin = MAX_REORDERING if self.delay else 0
        return bisect_right(self.keys, self.stamps[max(number - margin, 0)]) - 1
