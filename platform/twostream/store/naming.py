"""Keeping a store's names in step with a folder of videos, and finding the folder's store."""

import errno
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from twostream.config import fingerprint
from twostream.datasets.sample import VideoFile
from twostream.errors import InputError
from twostream.storage import Location
from twostream.storage.local import LocalLocation
from twostream.store.layers import FRAMES
from twostream.store.migration import adopt, decodes_as_stored
from twostream.store.names import FORMAT_1_ORIGIN, Name, origin_of
from twostream.store.reader import Store, is_store
from twostream.store.upkeep import upgrade
from twostream.store.video import StoredVideo
from twostream.video.config import FrameConfig

_VIDEOS_TO_RECOGNISE = 5


def record_names(
    store: Store,
    videos_root: Location,
    files: Sequence[VideoFile],
    present: Collection[str],
    is_same: Callable[[VideoFile, StoredVideo], bool] | None = None,
) -> Store:
    """The store, with these files' names recorded and those of vanished files retired.

    `present` has every id under the root, listed or not. Rows of format 1 are adopted for the
    files that `is_same` accepts: by default, those that still decode to them.
    """
    if videos_root == store.root:
        return store
    origin, names = origin_of(videos_root, store.root), store.names
    own, current = names.by_origin.get(origin, {}), names.contents
    new = [file for file in files if not own.get(file.id) == file.content == current.get(file.id)]
    changes = [*_retired(store, origin, files, present), *(Name(origin, *file) for file in new)]
    if not changes:
        return store
    try:
        upgrade(store)
        # Adopting comes first, since only files whose names are new are considered for it.
        adopt(store, new, is_same or partial(decodes_as_stored, videos_root, store.frame_config))
        names.append(changes)
    except OSError as error:
        if not (isinstance(error, PermissionError) or error.errno == errno.EROFS):
            raise
        # A job reads by content, so a read-only store serves it if it has every video.
        frames = store.index(FRAMES)
        if not all(file.content in frames for file in files):
            raise InputError(
                f"The store at {store.root} cannot be written to; allow that, or name the store "
                "as data.videos to use it as it is."
            ) from None
    return Store(store.root)


def _retired(
    store: Store, origin: str, files: Sequence[VideoFile], present: Collection[str]
) -> Iterator[Name]:
    by_origin = store.names.by_origin
    own = by_origin.get(origin, {})
    yield from (Name(origin, video) for video in sorted(own.keys() - present))
    if by_origin.keys() <= {origin}:
        return
    listed, present = {file.id: file.content for file in files}, set(present)
    contents = set(listed.values())
    if FORMAT_1_ORIGIN in by_origin:
        # Moving a file to another folder keeps all that format 1 knew of it but its path.
        stamps = {_stamp(file) for file in files}
        contents |= {file.content for file in store.names.files() if _stamp(file) in stamps}
    for other, names in by_origin.items():
        is_replaced = other == FORMAT_1_ORIGIN
        has_moved = _is_gone(store, other)
        for video, content in names.items() if other != origin else ():
            if video not in present:
                is_retired = content in contents
            else:
                is_retired = video in listed and (
                    is_replaced or (has_moved and listed[video] == content)
                )
            if is_retired:
                yield Name(other, video)


def _stamp(file: VideoFile) -> tuple[str, int, int]:
    return file.id.rpartition("/")[2], file.size, file.modified_ns


def _is_gone(store: Store, origin: str) -> bool:
    is_local = isinstance(store.root, LocalLocation) and "://" not in origin
    return is_local and not Path(store.root.uri, origin).is_dir()


def default_store(
    stores_folder: Location, videos_root: Location, frames: FrameConfig, files: Sequence[VideoFile]
) -> Location:
    """The store of this folder of videos, or of the one that it was copied or moved from."""
    settings = {"short_side": frames.short_side, "fps": frames.fps}
    own = stores_folder / fingerprint(origin_of(videos_root, stores_folder), settings)
    of_format_1 = stores_folder / fingerprint(str(videos_root), settings)
    for root in (own, of_format_1):
        if is_store(root):
            return root
    best, most = own, 0
    for name in stores_folder.folders() if stores_folder.is_folder() else ():
        with suppress(InputError):  # It is no store, or one of other frames or a newer format.
            store = Store(stores_folder / name)
            store.require_frames(frames)
            if origin_of(videos_root, store.root) in store.names.by_origin:
                return store.root
            if (shared := _shared_videos(store, videos_root, files)) > most:
                best, most = store.root, shared
    return best


def _shared_videos(store: Store, videos_root: Location, files: Sequence[VideoFile]) -> int:
    """How many of the files the store knows; none unless they make it the same dataset."""
    current = store.names.contents
    contents = set(current.values())
    renamed = sum(file.content in contents for file in files)
    named = sum(current.get(file.id) == file.content for file in files)
    if format_1 := store.names.by_origin.get(FORMAT_1_ORIGIN):
        sizes = {file.id: file.size for file in store.files() if file.id in format_1}
        alike = [file for file in files if sizes.get(file.id) == file.size]
        stored = [file for file in alike if store.holds(FRAMES, format_1[file.id])]
        sample = stored[:: len(stored) // _VIDEOS_TO_RECOGNISE + 1]
        same = sum(
            decodes_as_stored(videos_root, store.frame_config, file, store.video(format_1[file.id]))
            for file in sample
        )
        named += len(alike) * (2 * same > len(sample))
    fewer, more = sorted((len(files), len(current)))
    return max(named, renamed) if 2 * named > fewer or 2 * renamed > more else 0
