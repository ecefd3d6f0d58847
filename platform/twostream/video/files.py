"""Videos on any storage, as local paths that can be decoded."""

import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from twostream.storage.location import Location, naming_a_full_disk
from twostream.video.frame_folders import is_frame_file

_PARALLEL_DOWNLOADS = 8


@contextmanager
def local_video(location: Location) -> Iterator[Path]:
    """A video file or a frame folder on the local disk, for as long as the context lasts."""
    with ExitStack() as stack:
        try:
            path = stack.enter_context(location.local_copy())
        except FileNotFoundError:  # On S3, a folder is only a prefix of other objects.
            inside = (entry.path for entry in location.walk() if "/" not in entry.path)
            if not (names := list(filter(is_frame_file, inside))):
                raise
            path = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            _download(location, names, path)
        yield path


def _download(folder: Location, names: list[str], target: Path) -> None:
    def download(name: str) -> None:
        (target / name).write_bytes((folder / name).read_bytes())

    with naming_a_full_disk(target.parent), ThreadPoolExecutor(_PARALLEL_DOWNLOADS) as pool:
        list(pool.map(download, names))
