"""Remembering what was read from each file, for as long as the file does not change."""

import logging
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from twostream.datasets.parquet import read_columns, write_columns
from twostream.storage import Entry, Location

log = logging.getLogger(__name__)

_COLUMNS = (*Entry._fields, "value")
_READERS = 8
_MAX_BATCH = 256


def read_each(
    entries: Sequence[Entry],
    read: Callable[[Entry], str],
    cache: Location,
    present: Collection[str],
    doing: str = "Reading",
) -> list[str | OSError]:
    """What `read` gives for each file, or why that cannot be opened, from the cache if it can.

    The cache forgets files that are no longer `present`, and losing it only costs time.
    `doing` begins the line that is logged when some files must be read.
    """
    try:
        (*fields, values), _ = read_columns(cache, _COLUMNS)
    except (OSError, ValueError):
        fields, values = [], []
    keys = list(zip(*fields, strict=True))
    if keys == entries:  # This is the usual case, and it needs no look-ups.
        return values
    known: dict[tuple, str | OSError] = dict(zip(keys, values, strict=True))
    if unread := [entry for entry in entries if entry not in known]:
        log.info("%s %d new or changed video files", doing, len(unread))
        try:
            _read_on_threads(unread, read, known)
        finally:  # An interrupted job keeps what it has read.
            newest = {key[0]: key for key, value in known.items() if isinstance(value, str)}
            rows = [
                (*newest[path], known[newest[path]]) for path in sorted(newest) if path in present
            ]
            with suppress(OSError):
                write_columns(cache, dict(zip(_COLUMNS, zip(*rows, strict=True), strict=False)))
    return [known[entry] for entry in entries]


def _read_on_threads(
    entries: list[Entry], read: Callable[[Entry], str], results: dict[tuple, str | OSError]
) -> None:
    is_stopping = False

    def read_batch(batch: list[Entry]) -> None:
        for entry in batch:
            if is_stopping:
                return
            try:
                results[entry] = read(entry)
            except (PermissionError, FileNotFoundError) as error:  # Others concern the whole disk.
                results[entry] = error

    size = min(_MAX_BATCH, 1 + len(entries) // (4 * _READERS))
    batches = (entries[at : at + size] for at in range(0, len(entries), size))
    with ThreadPoolExecutor(_READERS) as pool:
        try:
            list(pool.map(read_batch, batches))
        finally:
            is_stopping = True
