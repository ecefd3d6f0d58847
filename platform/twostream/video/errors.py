"""What is wrong with a video."""

from collections.abc import Iterator
from contextlib import contextmanager

from twostream.errors import InputError


class VideoError(InputError):
    """A fault of one video. The message is the reason, without the video's name."""


@contextmanager
def unreadable_as_video_error() -> Iterator[None]:
    """Missing permission concerns one video, whereas other `OSError`s concern the whole disk."""
    try:
        yield
    except PermissionError:
        raise VideoError("There is no permission to read it.") from None
