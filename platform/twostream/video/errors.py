"""What is wrong with a video file."""

from twostream.errors import InputError


class VideoError(InputError):
    """A fault in a file's content. The message is the reason, without the file's name."""
