"""A job's videos and their answers. They are kept on the disk, as there may be millions."""

import hashlib
import json
import sqlite3
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self
from unicodedata import normalize

from twostream.datasets.unlabelled import Found, as_blob, from_blob, look_up, look_up_each
from twostream.storage import Location
from twostream.storage.local import LocalLocation

_SECONDS_BETWEEN_SAVES = 10
_LONGEST_ID = 200  # bytes; a file's name may have 255

# Videos whose IDs clash, even on a disk that ignores case, each get a hash of their name too.
_NUMBER_VIDEOS = """
    CREATE TABLE answers (key TEXT PRIMARY KEY, value);
    CREATE TABLE clashes (folded PRIMARY KEY);
    INSERT INTO clashes SELECT folded FROM videos GROUP BY folded HAVING min(name) != max(name);
    UPDATE videos SET id = with_hash(id, name) WHERE folded IN clashes;
    UPDATE videos SET key = digest(name, size, version, id);
"""
_FIND_MISSING = """
    CREATE TABLE missing AS SELECT name, size, id, key, min(rowid) AS position FROM videos
    WHERE key NOT IN (SELECT key FROM answers) GROUP BY key ORDER BY position
"""
_RESULTS = """
    SELECT name, size, id, key, value FROM videos LEFT JOIN answers USING (key) {}
    ORDER BY videos.rowid
"""


class Video(NamedTuple):
    name: str
    size: int
    id: str  # It names the video's own output files, and no other video of the job has it.
    key: str  # It changes whenever the video does.


class Amount(NamedTuple):
    videos: int
    size: int


@dataclass(frozen=True)
class Answer:
    video: Video
    value: dict[str, Any]  # plain JSON; that of a bad video has only "error"
    files: Mapping[Location, bytes] = field(default_factory=dict)  # yet to be written
    written: Mapping[str, str] = field(default_factory=dict)  # each file's version, by its URI

    def saved(self, on_this_disk: bool = True) -> Self:
        """With its files written. A worker leaves those of the driver's disk to the driver."""
        files, written = dict(self.files), dict(self.written)
        for file in self.files:
            if on_this_disk or not isinstance(file, LocalLocation):
                file.write_bytes(files.pop(file))
                written[file.uri] = (look_up(file.uri) or Found("")).version
        return replace(self, files=files, written=written)


class Journal:
    """The good answers of one model with one set of options, in files that never change."""

    def __init__(self, root: Location, identity: Callable[[], str]) -> None:
        """`identity` reads the whole model, so a short job never calls it."""
        self._root, self._identity = root, identity
        self._unsaved: list[tuple[str, str, Mapping[str, str]]] = []
        self._saved_at = time.monotonic()
        self.is_begun = root.is_folder()

    @cached_property
    def _folder(self) -> Location:
        return self._root / self._identity()

    def read(self) -> Iterator[tuple[str, str]]:
        """Keys and values, but for answers whose files have been changed or deleted since."""
        for entry in self._folder.walk() if self.is_begun else ():
            with suppress(ValueError):  # What a damaged part held is computed again.
                records = (self._folder / entry.path).read_json()
                now = dict(look_up_each(uri for *_, written in records for uri in written))
                for key, value, written in records:
                    if all((f := now[uri]) and f.version == then for uri, then in written.items()):
                        yield key, value

    def add(self, key: str, value: str, written: Mapping[str, str]) -> None:
        self._unsaved.append((key, value, written))
        if time.monotonic() - self._saved_at > _SECONDS_BETWEEN_SAVES:
            self.save()

    def save(self) -> None:
        if self._unsaved:
            content = json.dumps(self._unsaved).encode()
            (self._folder / f"{uuid.uuid4().hex}.json").write_bytes(content)
            self._unsaved, self._saved_at, self.is_begun = [], time.monotonic(), True


class Ledger:
    def __init__(
        self, videos: Iterable[Found], id_of: Callable[[str], str], journal: Journal | None
    ) -> None:
        def rows() -> Iterator[tuple]:
            for name, size, version in videos:
                own = (
                    id_of(name).encode(errors="ignore")[:_LONGEST_ID].decode(errors="ignore")
                    or "video"
                )
                yield as_blob(name), size, version, own, normalize("NFC", own).casefold()

        self._journal = journal
        self._database = database = sqlite3.connect("")  # a temporary file
        database.create_function("digest", -1, _digest)
        database.create_function("with_hash", 2, lambda own, name: f"{own}-{_digest(name)[:12]}")
        database.execute("CREATE TABLE videos (name, size, version, id, folded, key TEXT)")
        database.executemany("INSERT INTO videos VALUES (?, ?, ?, ?, ?, NULL)", rows())
        database.executescript(_NUMBER_VIDEOS)
        if journal:
            database.executemany("INSERT OR REPLACE INTO answers VALUES (?, ?)", journal.read())
        database.execute(_FIND_MISSING)
        totals = "SELECT count(*), coalesce(sum(size), 0) FROM missing"
        self.left = Amount(*database.execute(totals).fetchone())
        counts = "SELECT count(*), count(DISTINCT key) FROM videos"
        self.count, distinct = database.execute(counts).fetchone()
        self.reused: int = distinct - self.left.videos
        self.failed = 0

    def missing(self) -> Iterator[Video]:
        """Those that had no answer at the start, each once."""
        rows = self._database.execute("SELECT name, size, id, key FROM missing")
        return (Video(from_blob(name), *rest) for name, *rest in rows)

    def record(self, answer: Answer) -> None:
        video, value = answer.video, json.dumps(answer.value)
        self._database.execute("INSERT INTO answers VALUES (?, ?)", (video.key, value))
        self.left = Amount(self.left.videos - 1, self.left.size - video.size)
        if "error" in answer.value:  # Its cause may pass, so the next job tries it again.
            self.failed += 1
        elif self._journal:
            self._journal.add(video.key, value, answer.written)

    def results(self, each_once: bool = False) -> Iterator[tuple[Video, dict[str, Any]]]:
        """In the order of the input, where a video may be named twice."""
        firsts = "WHERE videos.rowid IN (SELECT min(rowid) FROM videos GROUP BY key)"
        for name, size, own, key, value in self._database.execute(
            _RESULTS.format(firsts if each_once else "")
        ):
            yield Video(from_blob(name), size, own, key), json.loads(value or "{}")

    def good_results(self) -> Iterator[tuple[Video, dict[str, Any]]]:
        return (each for each in self.results(each_once=True) if "error" not in each[1])

    def failures(self) -> Iterator[tuple[str, str]]:
        """Each bad video's name, and a sentence that names it and the cause."""
        results = self.results(each_once=True) if self.failed else ()
        return ((video.name, value["error"]) for video, value in results if "error" in value)

    def close(self) -> None:
        self._database.close()


def _digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:32]
