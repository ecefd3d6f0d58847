"""A catalog for extraction, which needs no labels."""

import os
from collections.abc import Iterable
from contextlib import suppress

from twostream.datasets.catalog import Catalog, open_catalog, video_files
from twostream.datasets.config import DataConfig
from twostream.datasets.folders import NoClassFolderError
from twostream.datasets.sample import Sample, VideoFile
from twostream.datasets.unlabelled import find_videos, is_list
from twostream.errors import InputError
from twostream.storage import Location, locate


def open_any_catalog(
    config: DataConfig, output: Location, seed: int, known: Iterable[VideoFile] | None
) -> tuple[DataConfig, Catalog]:
    """The labelled dataset if there is one, and else all videos as samples without classes."""
    listed = None
    if config.videos and not config.splits and is_list(config.videos):
        root, listed = _under_one_folder(config.videos)
        config = config.model_copy(update={"videos": root})
    elif config.splits or config.generate or not config.events:
        with suppress(NoClassFolderError):
            return config, open_catalog(config, output, seed=seed, known=known)
    files = video_files(config, output, known)
    if not (wanted := sorted(files.videos if listed is None else listed)):
        raise InputError(f"data.videos ({files.root}) holds no video files.")
    found, unreadable = files.identify(dict.fromkeys(wanted).keys())
    if "max_bad_fraction" not in config.model_fields_set:  # No score depends on the bad ones.
        config = config.model_copy(update={"max_bad_fraction": 1.0})
    return config, Catalog(
        root=files.root,
        layout="unlabelled",
        classes=(),
        multi_label=False,
        train=tuple(Sample(file.id, file.content, (), file.id) for file in found.values()),
        validation=(),
        test=(),
        files=tuple(found.values()),
        present=files.videos | found.keys(),
        unreadable=unreadable,
        missing=tuple(v for v in wanted if v not in found and v not in unreadable),
    )


def _under_one_folder(name: str) -> tuple[str, set[str]]:
    """The deepest folder that holds all the listed videos, and their ids in it."""
    found = {
        each.name if "://" in each.name else os.path.abspath(each.name): each.version  # noqa: PTH100
        for each in find_videos([name])
    }
    there = [path for path, version in found.items() if version]
    root = os.path.commonprefix(there).rpartition("/")[0]  # noqa: RUF071  (URIs are no paths)
    if root in ("", "s3:/") or not locate(root).is_folder():
        raise InputError(
            f"The videos in {name} share no folder or bucket, and a store needs one; "
            "extract each place's with a list of its own."
        )
    return root, {path.removeprefix(f"{root}/") for path in found}
