"""A folder or an `s3://` prefix, behind one interface."""

import os
from pathlib import Path

from twostream.errors import InputError
from twostream.storage.local import LocalLocation
from twostream.storage.location import Entry, Location

__all__ = ["Entry", "Location", "locate"]


def locate(uri: str | os.PathLike[str] | Location) -> Location:
    """The location that a path or an `s3://` URI names. Names are taken literally."""
    if isinstance(uri, Location):
        return uri
    scheme, separator, rest = os.fspath(uri).partition("://")
    if not separator:
        # `Path.expanduser` would raise on a name such as "~backup.mp4".
        return LocalLocation(str(Path(os.path.expanduser(uri)).resolve()))  # noqa: PTH111
    if scheme != "s3":
        raise InputError(f"A location must be a path or start with s3://, not with {scheme}://.")
    from twostream.storage.s3 import S3Location

    return S3Location(f"s3://{rest.rstrip('/')}")
