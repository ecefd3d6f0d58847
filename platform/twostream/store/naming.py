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
    changes = [
        *_retired(store, videos_root, files, present),
        *(Name(origin, *file) for file in new),
    ]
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
    if store.index(FRAMES).has_format_1_rows:
        return Store(store.root)  # Adopting may have changed its records.
    store.forget_names()
    return store


def _retired(
    store: Store, videos_root: Location, files: Sequence[VideoFile], present: Collection[str]
) -> Iterator[Name]:
    origin, by_origin = origin_of(videos_root, store.root), store.names.by_origin
    own_origins = {origin}
    if store.root.name == _default_name(str(videos_root), store.frame_config):
        own_origins.add(FORMAT_1_ORIGIN)  # Only these videos led to a store of that name.
    for own in own_origins & by_origin.keys():
        yield from (Name(own, video) for video in sorted(by_origin[own].keys() - present))
    if by_origin.keys() <= {origin}:
        return
    listed, present = {file.id: file.content for file in files}, set(present)
    contents = set(listed.values())
    if FORMAT_1_ORIGIN in by_origin:
        # Moving a file to another folder keeps all that format 1 knew of it but its path.
        stamps = set(map(_stamp, files))
        contents |= {old.content for old in store.names.format_1_files() if _stamp(old) in stamps}
    for other in by_origin.keys() - {origin}:
        has_moved = _is_gone(store, other)
        for video, content in by_origin[other].items():
            if video in listed:  # This origin takes the name over from one that nobody can use.
                is_retired = other == FORMAT_1_ORIGIN or (has_moved and listed[video] == content)
            else:
                is_retired = video not in present and content in contents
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
    own = stores_folder / _default_name(origin_of(videos_root, stores_folder), frames)
    of_format_1 = stores_folder / _default_name(str(videos_root), frames)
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


def _default_name(place: str, frames: FrameConfig) -> str:
    return fingerprint(place, {"short_side": frames.short_side, "fps": frames.fps})


def _shared_videos(store: Store, videos_root: Location, files: Sequence[VideoFile]) -> int:
    """How many of the files the store knows; none unless they make it the same dataset."""
    current = store.names.contents
    contents = set(current.values())
    renamed = sum(file.content in contents for file in files)
    named = sum(current.get(file.id) == file.content for file in files)
    if format_1 := store.names.by_origin.get(FORMAT_1_ORIGIN):
        sizes = {file.id: file.size for file in store.names.format_1_files()}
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
