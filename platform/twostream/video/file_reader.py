"""Reading chosen positions of a video file, with the very frames that reading all of it gives."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import av

from twostream.video.config import FrameConfig
from twostream.video.errors import VideoError
from twostream.video.frame_index import FrameIndex, SeekError
from twostream.video.picture import Converter, Picture
from twostream.video.source import Source, open_source
from twostream.video.survey import survey
from twostream.video.timeline import Shown, Timeline

MAX_DAMAGED_SHARE = 0.25
_JUDGED_FRAMES = 1000  # A long video is judged by stretches of at least this many frames.


class FileReader:
    """Opens the file afresh for each reading, so it holds nothing that needs closing."""

    def __init__(self, path: Path, config: FrameConfig) -> None:
        self._path, self._survey = path, survey(path)
        self._index = self._survey.frame_index
        self._timeline = Timeline(self._survey.clock, config.fps)
        self.convert = Converter(self._survey.geometry, config.short_side)
        self.fps = config.fps or float(self._survey.clock.rate)
        resampled = round(self._survey.seconds * self.fps)
        self.estimated_frames = max(resampled if config.fps else self._survey.packets, 1)

    def times(self) -> Iterator[float]:
        if index := self._index:
            stamps = map(index.stamp, range(len(index)))
            yield from _times(self._timeline.place((None, stamp) for stamp in stamps))
        else:
            with open_source(self._path) as source:
                yield from _times(self._place(source, source.decode(source.packets()), 0))

    def read(self, positions: Sequence[int]) -> Iterator[tuple[float, Picture]]:
        """The time and the picture at each of these rising positions, until the video ends."""
        done = 0
        try:
            for timed_picture in self._read(positions, self._index):
                yield timed_picture
                done += 1
        except SeekError:
            yield from self._read(positions[done:], seek_by=None)

    def _read(
        self, positions: Sequence[int], seek_by: FrameIndex | None
    ) -> Iterator[tuple[float, Picture]]:
        with open_source(self._path) as source:
            # Even before a seek, the decoder needs the settings that come with the first frame.
            upcoming = self._place(source, source.decode(source.packets()), 0)
            shown = next(upcoming, None)
            for position in positions:
                if seek_by and shown and position > shown.positions.stop:
                    wanted = self._number_at(position, seek_by)
                    if seek_by.is_worth_seeking(source, shown.number, wanted):
                        upcoming = self._place(source, *seek_by.seek(source, wanted))
                while shown and position not in shown.positions:
                    shown = next(upcoming, None)
                if shown is None:
                    return
                yield shown.seconds, self.convert(shown.frame)

    def _number_at(self, position: int, index: FrameIndex) -> int:
        def first_position(number: int) -> int:
            return self._timeline.first_position(number, index.stamps[number])

        return bisect_right(range(len(index.stamps)), position, key=first_position) - 1

    def _place(
        self, source: Source, frames: Iterable[av.VideoFrame], first_number: int
    ) -> Iterator[Shown[av.VideoFrame]]:
        if self._index:
            stamped = self._index.align(source, frames, first_number)
        else:
            stamped = ((frame, source.stamp(frame)) for frame in frames)
        for shown in self._timeline.place(stamped, first_number):
            if damaged := max(source.damaged_frames, source.lost_frames):
                self._refuse_heavy_damage(damaged, source.decoded_packets)
            yield shown

    def _refuse_heavy_damage(self, damaged: int, frames_read: int) -> None:
        _, clock, packets, seconds, _ = self._survey
        judged = max(frames_read, min(packets, _JUDGED_FRAMES))
        # Some containers skip over garbage without a word, which leaves a gap in the timestamps.
        if damaged > max(MAX_DAMAGED_SHARE * judged, 1) or 2 * packets < seconds * clock.rate:
            raise VideoError(
                f"The file is damaged: over {MAX_DAMAGED_SHARE:.0%} of its frames are faulty."
            )


def _times(frames: Iterable[Shown[Any]]) -> Iterator[float]:
    return (shown.seconds for shown in frames for _ in shown.positions)
