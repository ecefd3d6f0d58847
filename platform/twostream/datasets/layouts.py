"""From `data.videos` and `data.splits` to one row a sample."""

import re

from twostream.datasets.config import DataConfig
from twostream.datasets.files import VideoFiles
from twostream.datasets.folders import NoClassFolderError, read_folders
from twostream.datasets.groups import group_number
from twostream.datasets.listing import Listing, Row
from twostream.datasets.lists import has_own_lists, read_lists
from twostream.errors import InputError


def read_layout(config: DataConfig, files: VideoFiles) -> Listing:
    """The rows name videos by their ids. Samples are sorted by video and start."""
    if config.splits is not None:
        listing = read_lists(config.splits, config, files)
    elif config.events:
        raise InputError("data.events needs data.splits: the table of what happens when.")
    else:
        try:
            listing = read_folders(files)
        except NoClassFolderError:
            if not has_own_lists(files):
                raise
            files.notes = ["The labels come from the lists that lie under data.videos."]
            listing = read_lists(str(files.root), config, files)
    if config.test_group is not None:
        listing = listing._replace(rows=_leave_out(listing.rows, config.test_group))
    for row in listing.rows:
        if not row.path.isascii() and re.search("[\ud800-\udfff]", row.path):
            raise InputError(f"The name {row.path!a} is not UTF-8; rename the file.")
    return listing


def _leave_out(rows: list[Row], number: int) -> list[Row]:
    if any(row.subset == "test" for row in rows):
        raise InputError("data.test_group cannot be set, as the dataset names its own test subset.")
    rows = [r._replace(subset="test") if group_number(r.path) == number else r for r in rows]
    if not any(row.subset == "test" for row in rows):
        raise InputError(
            f"data.test_group is {number}, but no video has that group number in its name, "
            f"as v_Biking_g{number:02d}_c01.avi would."
        )
    return rows
