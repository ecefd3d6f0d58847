"""Which video each entry of a list means."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import IntEnum
from functools import cached_property
from itertools import product, takewhile
from unicodedata import normalize

from twostream.datasets.files import VideoFiles, has_video_extension, stem
from twostream.datasets.listing import Row, subsets_named
from twostream.datasets.sample import Subset
from twostream.errors import InputError
from twostream.storage import Location

_ABSOLUTE = re.compile(r"/|[A-Za-z]:/|[a-z][a-z0-9+]*://")


class _Fit(IntEnum):
    """How well an entry names a video. A video goes to the entries that name it best."""

    NAME = 1  # only the file's name agrees
    END = 2  # one path is the end of the other
    EXACT = 3


class Matcher:
    def __init__(self, files: VideoFiles) -> None:
        self._files = files

    def knows(self, listed: str) -> bool:
        """Whether some video has this name, in whatever folder."""
        return listed in self._files or _key(re.split(r"[/\\]", listed)[-1]) in self._by_name

    def first_known(self, names: Iterable[str]) -> str | None:
        return next((name for name in names if name and self.knows(name)), None)

    def video(self, listed: str, list_file: Location) -> str:
        """The id that one entry means, or its tidy path if there is no such video."""
        return self._find(self._under_root(listed, list_file), Row(listed, ()), list_file)[0]

    def match(self, lists: Iterable[tuple[Location, list[Row]]]) -> list[Row]:
        """The lists' rows with ids for paths, whether or not there is such a video."""
        matched: list[Row] = []
        inexact: list[tuple[Row, str, _Fit]] = []
        lost: list[Row] = []
        for location, rows in lists:
            for row in rows:
                if row.path in self._files:
                    matched.append(row)
                    continue
                path = self._under_root(row.path, location)
                video, fit = self._find(path, row, location)
                if fit is _Fit.EXACT:
                    matched.append(row._replace(path=video))
                elif fit:
                    inexact.append((row._replace(path=path), video, fit))
                else:
                    lost.append(row._replace(path=path))
        absolute = [row.path for row in lost if _ABSOLUTE.match(row.path)]
        if absolute and not any(_ABSOLUTE.match(row.path) for row, _, _ in inexact):
            raise self._outside(absolute[0])
        return matched + self._settle(inexact, matched) + lost

    def _settle(self, claims: list[tuple[Row, str, _Fit]], matched: list[Row]) -> list[Row]:
        """An entry is missing rather than given the video that another entry names better."""
        if not claims:
            return []
        best = {row.path: (_Fit.EXACT, row.path) for row in matched}
        rows, elsewhere = [], set()
        for row, video, fit in sorted(claims, key=lambda claim: -claim[2]):
            best_fit, rival = best.setdefault(video, (fit, row.path))
            if fit == best_fit and rival != row.path:
                raise InputError(
                    f"The list entries {rival!r} and {row.path!r} could both mean {video!r}; "
                    "give their paths under data.videos."
                )
            if fit == best_fit is _Fit.NAME:
                elsewhere.add(video)
            rows.append(row._replace(path=video) if fit == best_fit else row)
        self._files.note("Videos found by name, in another folder than the list says", elsewhere)
        return rows

    def _under_root(self, listed: str, list_file: Location) -> str:
        """A tidy path: relative to the root if it can be, and never one that climbs out of it."""
        path = listed.replace("\\", "/")
        tidy = posixpath.normpath(path)
        climbs = tidy.partition("/")[0] == ".."
        bases = (f"{list_file.parent}/", f"{self._files.root}/") if climbs else ("",)
        for base, root in product(bases, self._files.spellings):
            if (whole := posixpath.normpath(base + tidy)).startswith(root):
                return whole.removeprefix(root)
        if climbs:
            raise self._outside(listed)
        return path if "://" in path else tidy

    def _outside(self, listed: str) -> InputError:
        root = self._files.root
        return InputError(f"The list entry {listed!r} leads outside data.videos ({root}).")

    def _find(self, path: str, row: Row, list_file: Location) -> tuple[str, _Fit | None]:
        beside_list = f"{list_file.parent}/{path}".removeprefix(f"{self._files.root}/")
        for exact in (path, beside_list, *(f"{top}/{path}" for top in self._tops[row.subset])):
            if exact in self._files:
                return exact, _Fit.EXACT
            if len(videos := self._by_path.get(normalize("NFC", exact), [])) == 1:
                return videos[0], _Fit.EXACT
        *folders, name = _key(path).split("/")
        ranked: dict[tuple[int, int, _Fit], list[str]] = defaultdict(list)
        for video in self._by_name.get(name, ()):
            own = _key(video).split("/")[:-1]
            pairs = zip(reversed(folders), reversed(own), strict=False)
            shared = sum(takewhile(bool, (listed == found for listed, found in pairs)))
            fit = _Fit.END if shared == min(len(folders), len(own)) else _Fit.NAME
            # Where clips are numbered within each folder, a name alone identifies nothing.
            if fit is _Fit.END or shared or self._are_names_unique:
                in_subset = row.subset in subsets_named(own).values()
                in_class = any(_key(label) in own for label in row.labels)
                ranked[shared, in_class + in_subset, fit].append(video)
        if not ranked:
            return path, None
        (_, _, fit), (video, *others) = max(ranked.items())
        if others:
            raise InputError(
                f"{list_file.name} lists {row.path!r}, which could be {video!r} or {others[0]!r}; "
                "give its path under data.videos."
            )
        return video, fit

    @cached_property
    def _tops(self) -> dict[Subset, list[str]]:
        """The root's folders that are named for each subset."""
        tops = defaultdict(list)
        for name, subset in subsets_named(self._files.folders()).items():
            tops[subset].append(name)
        return tops

    @cached_property
    def _candidates(self) -> Sequence[str]:
        return sorted([*self._files.videos, *self._files.unknown])

    @cached_property
    def _by_path(self) -> dict[str, list[str]]:
        """With and without the extension. macOS stores "é" as two characters, and lists as one."""
        videos = defaultdict(list)
        for video in self._candidates:
            videos[path := normalize("NFC", video)].append(video)
            if has_video_extension(video):
                videos[path.rpartition(".")[0]].append(video)
        return videos

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        videos = defaultdict(list)
        for video in self._candidates:
            for name in {video.rpartition("/")[2], stem(video)}:
                videos[_key(name)].append(video)
        return videos

    @cached_property
    def _are_names_unique(self) -> bool:
        names = {video.rpartition("/")[2] for video in self._files.videos}
        return len(names) == len(self._files.videos)


def _key(path: str) -> str:
    """Lists that were made on Windows or macOS need not get a name's case right."""
    return normalize("NFC", path).casefold()
