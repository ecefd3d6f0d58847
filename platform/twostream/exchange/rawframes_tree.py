"""What a tree of frame and flow files holds, from one listing."""

import hashlib
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

from twostream.errors import InputError
from twostream.extraction.fields import require_two_frames
from twostream.storage import Location
from twostream.video.errors import VideoError

_FILE = re.compile(
    r"(?P<prefix>(?:img|image|frame|(?:flow_)?(?P<axis>[xy]))_)(?P<number>\d+)(?P<suffix>\.jpe?g)",
    re.IGNORECASE,
)


@dataclass
class Series:
    """The numbered files of one kind in one folder."""

    prefix: str
    suffix: str
    digits: int
    first: int
    last: int
    count: int = 0

    def name(self, position: int) -> str:
        return f"{self.prefix}{self.first + position:0{self.digits}d}{self.suffix}"


@dataclass
class Folder:
    series: dict[str, Series] = field(default_factory=dict)  # "img", "x" and "y"
    size: int = 0
    modified_ns: int = 0


def scan(tree: Location) -> dict[str, Folder]:
    """Keeps a few numbers for each folder, since a tree has millions of files."""
    folders: dict[str, Folder] = defaultdict(Folder)
    for entry in tree.walk():
        name, _, file = entry.path.rpartition("/")
        if name and (match := _FILE.fullmatch(file)):
            folder, number, digits = folders[name], int(match["number"]), len(match["number"])
            fresh = Series(match["prefix"], match["suffix"], digits, number, number)
            series = folder.series.setdefault((match["axis"] or "img").lower(), fresh)
            series.first, series.last = min(series.first, number), max(series.last, number)
            series.digits, series.count = min(series.digits, digits), series.count + 1
            folder.size += entry.size
            folder.modified_ns = max(folder.modified_ns, entry.modified_ns)
    if not folders:
        raise InputError(f"{tree} has no folders of img_00001.jpg and flow_x_00001.jpg files.")
    return folders


def digest(location: Location, folder: Folder) -> str:
    """A hash of the folder's frames and flow, in their order."""
    hashed = hashlib.sha256()
    for kind, series in sorted(folder.series.items()):
        hashed.update(f"{kind} {series.first} {series.last} {series.count}".encode())
        for position in range(series.count):
            with suppress(FileNotFoundError):  # `frame_count` refuses a folder with gaps.
                hashed.update((location / series.name(position)).read_bytes())
    return hashed.hexdigest()[:32]


def frame_count(folder: Folder, with_flow: bool) -> int:
    """Extractors write N frames with N-1 fields or with N; a surplus last field is dropped."""
    counts = {}
    for kind in ("img", "x", "y") if with_flow else ("img",):
        if (series := folder.series.get(kind)) is None:
            raise VideoError(f"It has no {'img' if kind == 'img' else f'flow_{kind}'}_ files.")
        if series.first > 1 or series.count != series.last - series.first + 1:
            raise VideoError(f"Its {series.prefix} files have gaps in their numbers.")
        counts[kind] = series.count
    frames = counts.pop("img")
    if with_flow and (counts["x"] != counts["y"] or counts["x"] not in (frames - 1, frames)):
        raise VideoError(f"It has {frames} frames, but {counts['x']} x and {counts['y']} y fields.")
    require_two_frames(frames)
    return frames
