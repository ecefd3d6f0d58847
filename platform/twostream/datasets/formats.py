"""Telling the format of one file in `data.splits` from its content, and reading it."""

import re
from collections.abc import Iterable
from functools import partial
from unicodedata import normalize

from twostream.datasets.activitynet import read_activitynet
from twostream.datasets.boris import read_boris
from twostream.datasets.columns import means
from twostream.datasets.config import DataConfig
from twostream.datasets.deepethogram import read_deepethogram
from twostream.datasets.files import VideoFiles
from twostream.datasets.json_files import read_json, records_table
from twostream.datasets.kinetics import kinetics_rows
from twostream.datasets.label_studio import read_label_studio
from twostream.datasets.listing import Listing, Row, subsets_named
from twostream.datasets.matching import Matcher
from twostream.datasets.plain_lists import read_plain_list
from twostream.datasets.sample import Subset
from twostream.datasets.spans import has_times
from twostream.datasets.spreadsheet import ZIP_SIGNATURE, read_sheets
from twostream.datasets.table import Table
from twostream.datasets.table_lists import find_table, headerless_table, read_table
from twostream.datasets.text import MAX_LINE_CHARACTERS, ListFile, list_bytes
from twostream.errors import InputError
from twostream.storage import Location

_SUFFIX = re.compile(r"(^|[-_. ]+)(labels?|events?|annotations?|ethogram)$", re.IGNORECASE)


class ListReader:
    def __init__(self, config: DataConfig, files: VideoFiles) -> None:
        self._config, self._files = config, files
        self.matcher = Matcher(files)

    def read(self, location: Location, subset: Subset | None) -> Listing:
        """Any list. `subset` is the one that the file's name gives."""
        listing = self._read_file(location, subset, is_one_of_many=False)
        if listing is None or not listing.rows:
            raise InputError(f"{location.name} lists no videos.")
        return listing

    def read_if_timed(self, location: Location, subset: Subset | None) -> Listing | None:
        """A file among others, which need not all be annotations."""
        return self._read_file(location, subset, is_one_of_many=True)

    def video_named_like(self, location: Location, sheet: str = "") -> str | None:
        """The video that a file such as `mouse1_labels.csv`, or a sheet, is named for."""
        title = location.name.rpartition(".")[0]
        names = [sheet, title, _SUFFIX.sub("", title) or location.parent.name]
        return self.matcher.first_known(names)

    def _read_file(
        self, location: Location, subset: Subset | None, is_one_of_many: bool
    ) -> Listing | None:
        name, content = location.name, list_bytes(location)
        is_workbook = content.startswith(ZIP_SIGNATURE)
        parts = read_sheets(name, content) if is_workbook else [ListFile.decode(name, content)]
        del content
        titles = (part.sheet for part in parts if not self.matcher.knows(part.sheet))
        subsets = subsets_named(titles) if len(parts) > 1 else {}
        is_choice = is_one_of_many or len(parts) > 1
        listings = {}
        for part in parts:
            video = self.video_named_like(location, part.sheet) or self._guessed_video(
                location, part.sheet if len(parts) > 1 else "", is_choice
            )
            own = subsets.get(part.sheet, subset)
            needs_times = is_choice and part.sheet not in subsets
            if listing := self._read_part(part, location, own, video, needs_times):
                listings[part.name] = listing
        if not listings and not is_one_of_many:  # The first sheet is then a list without times.
            first = self._read_part(parts[0], location, subset, "", needs_times=False)
            listings = {parts[0].name: first} if first else {}
        if not listings:
            return None
        self._files.note("Sheets that are not read", {p.name for p in parts} - listings.keys())
        layout = next(iter(listings.values())).layout
        rows = [row for listing in listings.values() for row in listing.rows]
        if layout == "Kinetics":
            rows = kinetics_rows(rows, self._files)
        return Listing("spreadsheet" if is_workbook and layout == "CSV" else layout, rows)

    def _guessed_video(self, location: Location, sheet: str, is_choice: bool) -> str:
        """What a table without paths is about, if no video has its name."""
        if is_choice:  # The video will be counted as missing.
            return sheet or _SUFFIX.sub("", location.name.rpartition(".")[0]) or location.name
        return min(self._files.videos) if len(self._files.videos) == 1 else ""

    def _read_part(
        self,
        file: ListFile,
        location: Location,
        subset: Subset | None,
        video: str,
        needs_times: bool,
    ) -> Listing | None:
        config, files, matcher = self._config, self._files, self.matcher
        default = subset or "train"

        def from_table(table: Table | None) -> Listing | None:
            if table is None or (needs_times and not _is_timed(table)):
                return None
            return read_table(table, subset, video, config, files, matcher)

        if file.is_json:
            value, fps = read_json(file), config.annotation_fps
            listing = (
                read_label_studio(file.name, value, default, fps, files, matcher)
                or read_activitynet(file.name, value, default, matcher)
                or from_table(records_table(file.name, value))
            )
            if listing is None and not needs_times:
                form = '{"path": ..., "label": ...}'
                raise InputError(f"{file.name} must hold records such as {form}.")
            return listing and listing._replace(rows=_with_sound_names(file.name, listing.rows))
        if listing := read_boris(file, default, partial(self._length, location)):
            return listing._replace(rows=self._from_another_machine(listing.rows))
        listing = read_deepethogram(file, video, default) or from_table(find_table(file))
        if listing or needs_times:
            return listing
        return from_table(headerless_table(file, matcher)) or read_plain_list(
            file, default, config.multi_label, files, matcher
        )

    def _length(self, location: Location, listed: str) -> float | None:
        video = self.matcher.video(self._local_name(listed), location)
        return self._files.durations([video]).get(video)

    def _from_another_machine(self, rows: list[Row]) -> list[Row]:
        names = {path: self._local_name(path) for path in {row.path for row in rows}}
        return [row._replace(path=names[row.path]) for row in rows]

    def _local_name(self, listed: str) -> str:
        """A path may be relative to a BORIS project. Of a missing video, only the name is kept."""
        path = re.sub(r"^(\.\.[/\\])+", "", listed)
        return path if self.matcher.knows(path) else re.split(r"[/\\]", path)[-1]


def _is_timed(table: Table) -> bool:
    return has_times(table.header) and any(means("label", title) for title in table.header)


def _with_sound_names(name: str, rows: list[Row]) -> list[Row]:
    """Escapes and JSON's long lines can spell what no other list could."""
    texts: Iterable[str] = {text for row in rows for text in (row.path, row.group, *row.labels)}
    for text in texts:
        if len(text) > MAX_LINE_CHARACTERS:
            raise InputError(
                f"{name}: {text[:40]!a}... is over the limit of {MAX_LINE_CHARACTERS:,} characters."
            )
        if re.search("[\0\n\ud800-\udfff]", text):
            raise InputError(f"{name}: {text!a} cannot be the name of a video or a class.")
    if all(text.isascii() for text in texts):
        return rows
    return [row._replace(labels=tuple(normalize("NFC", n) for n in row.labels)) for row in rows]
