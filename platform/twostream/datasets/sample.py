"""The unit of training and scoring: a stretch of one video, with its labels."""

from typing import Literal, NamedTuple

Subset = Literal["train", "validation", "test"]


class VideoFile(NamedTuple):
    """A video file, or a folder of numbered frames."""

    id: str  # its path under data.videos, with "/" and the extension
    content: str  # a digest of its bytes, which copying and renaming do not change
    size: int
    modified_ns: int


class Sample(NamedTuple):
    video: str  # a VideoFile's id
    content: str  # and its digest
    labels: tuple[int, ...]  # rising indices into Catalog.classes
    group: str  # samples of one recording or person, which a split keeps together
    start: float = 0.0  # seconds after the video's first frame
    end: float | None = None  # None is the video's end

    @property
    def id(self) -> str:
        """What people and score files call it: `a.mp4`, or `a.mp4@1.5-4` for a span."""
        return self.video + self._span

    @property
    def key(self) -> str:
        """The same for any two samples that show the same frames, whatever their names."""
        return self.content + self._span

    @property
    def _span(self) -> str:
        if self.end is None:
            return f"@{self.start:.12g}-" if self.start else ""
        return f"@{self.start:.12g}-{self.end:.12g}"
