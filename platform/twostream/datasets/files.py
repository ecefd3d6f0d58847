"""The videos under `data.videos`: files, and folders of numbered frames."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cached_property

from twostream.config import fingerprint
from twostream.datasets.digests import file_digest, folder_digest
from twostream.datasets.file_cache import read_each
from twostream.datasets.listing import examples
from twostream.datasets.parquet import read_columns, write_columns
from twostream.datasets.sample import VideoFile
from twostream.errors import InputError, did_you_mean
from twostream.storage import Entry, Location, locate
from twostream.storage.local import LocalLocation
from twostream.video.config import FrameConfig
from twostream.video.errors import VideoError
from twostream.video.frame_folders import is_frame_file
from twostream.video.timeline import DEFAULT_RATE

VIDEO_EXTENSIONS = frozenset(
    {"264", "265", "3g2", "3gp", "3gpp", "asf", "avc", "avi", "dav", "divx", "dv", "f4v", "flv"}
    | {"gif", "h264", "h265", "hevc", "ivf", "m1v", "m2t", "m2ts", "m2v", "m4v", "mj2", "mjp2"}
    | {"mkv", "mov", "mp4", "mpe", "mpeg", "mpg", "mpv", "mts", "mxf", "nut", "ogg", "ogm", "ogv"}
    | {"qt", "rm", "rmvb", "tod", "ts", "vob", "webm", "wmv", "xvid", "y4m"}
)
_NO_VIDEO_EXTENSIONS = frozenset(
    {"bmp", "csv", "db", "docx", "htm", "html", "ini", "ipynb", "jpeg", "jpg", "json", "jsonl"}
    | {"log", "md", "mp3", "parquet", "pdf", "png", "py", "sh", "srt", "tsv", "txt", "vtt", "wav"}
    | {"xgtf", "xls", "xlsx", "xml", "yaml", "yml"}
)
_CLUTTER = re.compile(
    r"/(\.|(__MACOSX|@eaDir|\$RECYCLE\.BIN|System Volume Information|lost\+found"
    r"|twostream-work)(/|$))"
)


def is_clutter(path: str) -> bool:
    """Whether it is, or lies in, something hidden or left behind by an operating system."""
    return _CLUTTER.search(f"/{path}") is not None


def extension(path: str) -> str:
    _, dot, ending = path.rpartition(".")
    return ending.lower() if dot else ""


def has_video_extension(path: str) -> bool:
    return extension(path) in VIDEO_EXTENSIONS


def stem(path: str) -> str:
    """A video's name, without its folders and its extension."""
    name = path.rpartition("/")[2]
    return name.rpartition(".")[0] if has_video_extension(name) else name


def not_found(key: str, location: Location) -> InputError:
    siblings: list[str] = []
    with suppress(OSError):
        siblings = location.parent.folders()
    return InputError(
        f"{key} names {str(location)!r}, which does not exist"
        + did_you_mean(location.name, siblings)
    )


def videos_under(location: Location) -> list[str]:
    """The sorted ids of a folder's videos. If it is itself a folder of frames, that id is ""."""
    tree = FileTree(location)
    return sorted([*tree.video_files, *tree.frame_folders])


class FileTree:
    """One walk of a folder, sorted into videos and the rest."""

    def __init__(self, root: Location, entries: Iterable[Entry] | None = None) -> None:
        self.root = root
        self.broken_links: list[str] = []
        self.closed: dict[str, str] = {}  # the folders and files that deny access, with the reason
        found = root.scan(self._record_error) if entries is None else entries
        self.entries = {entry.path: entry for entry in found}
        self.video_files: list[str] = []
        self.frame_folders: dict[str, list[str]] = {}  # with their frames' paths
        self.unknown: list[str] = []  # files that may or may not hold video
        frames = defaultdict(list)
        for path in self.entries:
            if is_clutter(path):
                continue
            if (ending := extension(path)) in VIDEO_EXTENSIONS:
                self.video_files.append(path)
                continue
            folder, _, name = path.rpartition("/")
            if is_frame_file(name):
                frames[folder].append(path)
            elif ending not in _NO_VIDEO_EXTENSIONS and name not in ("README", "LICENSE"):
                self.unknown.append(path)
        if frames:  # Pictures that lie beside videos are their thumbnails.
            taken = {path.rpartition("/")[0] for path in self.video_files}
            self.frame_folders = {
                folder: paths
                for folder, paths in frames.items()
                if len(paths) > 1 and folder not in taken
            }

    def _record_error(self, path: str, error: OSError) -> None:
        if not path:
            raise InputError(f"The folder {self.root} cannot be read ({error.strerror}).")
        if is_clutter(path):
            return
        if isinstance(error, FileNotFoundError):
            self.broken_links.append(path)
        else:
            self.closed[path] = _unreadable(error)


class VideoFiles(FileTree):
    """A dataset's root. Entries of lists are looked up here and never opened by name."""

    def __init__(
        self,
        uri: str,
        cache: Location,
        known: Iterable[VideoFile] | None = None,
        fps: float | None = None,
    ) -> None:
        """`known` stands for the walk, where the root is a store of videos that are elsewhere.

        `fps` is the rate of the folders of frames.
        """
        self._fps = fps or float(DEFAULT_RATE)
        root = locate(uri)
        if not root.is_folder():
            if root.is_file():
                raise InputError(f"data.videos must be a folder, but {uri!r} is a file.")
            raise not_found("data.videos", root)
        self.is_store = known is not None
        stored = [Entry(f.id, f.size, f.modified_ns, f.content) for f in known or ()]
        super().__init__(root, stored if self.is_store else None)
        if self.is_store:
            self.video_files, self.unknown = list(self.entries), []
        self.frame_folders.pop("", None)
        self.notes: list[str] = []  # Whatever reads the layout adds to these.
        self._cache = cache / fingerprint(str(root))
        # The root's links are resolved, while a list spells it as its author does.
        self.spellings = (f"{os.path.normpath(str(root))}/", f"{os.path.abspath(uri)}/")  # noqa: PTH100

    def __contains__(self, video: str) -> bool:
        return video in self.entries or video in self.frame_folders

    @cached_property
    def videos(self) -> set[str]:
        """A list may add a file whose extension is not known."""
        return {*self.video_files, *self.frame_folders}

    def note(self, what: str, names: Iterable[str]) -> None:
        if names := list(names):
            self.notes.append(f"{what}: {examples(names)}.")

    def folders(self, inside: str = "") -> list[str]:
        """Those directly under the root or under one of its folders, empty ones included."""
        if self.is_store:
            prefix = f"{inside}/" if inside else ""
            below = (path.removeprefix(prefix) for path in self.entries if path.startswith(prefix))
            return sorted({path.partition("/")[0] for path in below if "/" in path})
        if inside in self.closed:
            raise InputError(f"{self.root / inside}: {self.closed[inside]}")
        names = (self.root / inside if inside else self.root).folders()
        return [name for name in names if not is_clutter(name)]

    def identify(self, ids: Collection[str]) -> tuple[dict[str, VideoFile], dict[str, str]]:
        """The videos that can be read, and the reason for each that is there but cannot."""
        plain = list(filter(None, map(self.entries.get, ids)))
        folders = {
            video: [self.entries[path] for path in sorted(self.frame_folders[video], key=_numbers)]
            for video in self.frame_folders.keys() & ids
        }
        digests = iter(self._digests(plain + [e for frames in folders.values() for e in frames]))
        found = {}
        unreadable = {video: self.closed[video] for video in self.closed.keys() & ids}
        for (video, size, modified_ns, _), digest in zip(plain, digests, strict=False):
            if isinstance(digest, str):
                found[video] = VideoFile(video, digest, size, modified_ns)
            else:
                unreadable[video] = _unreadable(digest)
        for video, frames in folders.items():
            each = [next(digests) for _ in frames]
            if errors := [digest for digest in each if isinstance(digest, OSError)]:
                unreadable[video] = _unreadable(errors[0])
                continue
            size, modified_ns = sum(e.size for e in frames), max(e.modified_ns for e in frames)
            found[video] = VideoFile(video, folder_digest(map(str, each)), size, modified_ns)
        return dict(sorted(found.items())) if folders else found, dict(sorted(unreadable.items()))

    def _digests(self, entries: list[Entry]) -> list[str | OSError]:
        if self.is_store or not isinstance(self.root, LocalLocation):
            return [entry.version for entry in entries]

        def digest(entry: Entry) -> str:
            return file_digest(f"{self.root}/{entry.path}", entry.size)

        return read_each(entries, digest, self._cache / "digests.parquet", self.entries)

    def durations(self, ids: Iterable[str]) -> dict[str, float]:
        """The seconds that each video lasts, where that can be read."""

        def duration(entry: Entry) -> str:
            from twostream.video.decode import probe

            with suppress(VideoError), (self.root / entry.path).local_copy() as path:
                # Counting milliseconds, instead of the video's own frames, suits any rate.
                info = probe(path, FrameConfig(fps=1000))
                return str(info.estimated_frames / info.fps)
            return ""

        ids = sorted(ids)
        folders = {
            v: len(self.frame_folders[v]) / self._fps for v in ids if v in self.frame_folders
        }
        entries = [self.entries[video] for video in ids if video in self.entries]
        if self.is_store or not entries:
            return folders
        cache = self._cache / "seconds.parquet"
        found = read_each(entries, duration, cache, self.entries, "Finding the length of")
        return folders | {
            entry.path: float(seconds)
            for entry, seconds in zip(entries, found, strict=True)
            if isinstance(seconds, str) and seconds
        }

    def frame_borders(self, video: str) -> list[float]:
        """The time of each frame and then of the video's end, or nothing if it cannot be read."""
        if video in self.frame_folders:
            return [frame / self._fps for frame in range(len(self.frame_folders[video]) + 1)]
        if self.is_store or video not in self.entries:
            return []
        cache = self._cache / f"frame-times/{fingerprint(self.entries[video])}.parquet"
        with suppress(OSError, ValueError):
            return read_columns(cache, ["seconds"])[0][0]
        from twostream.video.decode import frame_times, probe

        try:
            with (self.root / video).local_copy() as path:
                borders = frame_times(path, FrameConfig()).tolist()
                borders += [time + 1 / probe(path, FrameConfig()).fps for time in borders[-1:]]
        except VideoError:
            borders = []
        except (PermissionError, FileNotFoundError):
            return []
        with suppress(OSError):
            write_columns(cache, {"seconds": borders})
        return borders


def _unreadable(error: OSError) -> str:
    return f"It cannot be read ({error.strerror})."


def _numbers(path: str) -> tuple[list[int], str]:
    return list(map(int, re.findall(r"\d+", path.rpartition("/")[2]))), path
