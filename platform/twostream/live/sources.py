"""What can be watched, and how each kind is opened. No other part of the package opens a URL.

A password or a token can be anywhere in a URL, even in a mistyped one, so no message quotes the
source. FFmpeg's log, which would, is off in PyAV, and only the fixed texts of its errors are shown.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import av
import certifi

from twostream.errors import InputError
from twostream.video.errors import VideoError
from twostream.video.source import DECODER_OPTIONS, SELF_CONTAINED, Source, open_source

SILENCE_SECONDS = 10  # A stream that sends nothing for this long is lost.

_SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "http", "https", "tcp", "udp", "rtp")
# By default FFmpeg studies the first five seconds before it hands over any frame.
_QUICK_START = {"analyzeduration": "500000"}
_NETWORK = _QUICK_START | {
    # "file" is left out, so that a server's playlist cannot name a file on this machine.
    "protocol_whitelist": ",".join([*_SCHEMES, "tls", "crypto", "httpproxy"]),
    "rtsp_flags": "prefer_tcp",  # Over UDP, a busy moment loses parts of pictures.
}


class LiveSource(NamedTuple):
    kind: Literal["camera", "stream", "pipe", "file"]
    open: Callable[[], AbstractContextManager[Source]]  # Any failure is a `VideoError`.


def find_source(text: str) -> LiveSource:
    """From a camera's number or device, a URL, `-` for standard input, a named pipe or a file."""
    scheme, is_url, rest = text.partition("://")
    if is_url:
        if scheme.lower() not in _SCHEMES:
            raise InputError(f"A stream's URL begins with one of {', '.join(_SCHEMES)}.")
        url = f"{scheme.lower()}://{rest}"
        # FFmpeg would send the password to any server that answers.
        trusted = os.environ.get("SSL_CERT_FILE") or certifi.where()
        options = _NETWORK | {"tls_verify": "1", "ca_file": trusted}
        return LiveSource("stream", partial(_open, url, options, timeout=SILENCE_SECONDS))
    if text == "-":
        if sys.stdin.isatty():
            raise InputError("SOURCE is -, but nothing is piped into this command.")
        return LiveSource("pipe", partial(_open_pipe, sys.stdin.fileno()))
    if text.isdecimal():
        return _camera(text if sys.platform == "darwin" else f"/dev/video{text}")
    if not os.path.exists(text) or (path := Path(text)).is_dir():  # noqa: PTH110
        raise InputError("SOURCE is no camera, stream URL, pipe or video file.")
    if path.is_char_device():
        return _camera(text)
    if path.is_fifo():
        return LiveSource("pipe", partial(_open_pipe, text))
    return LiveSource("file", partial(open_source, path))


def _camera(device: str) -> LiveSource:
    if sys.platform == "darwin":  # Its default of 29.97 frames a second is one that few offer.
        opener = partial(_open, device, {"framerate": "30"}, format="avfoundation")
    else:
        opener = partial(_open, device, _QUICK_START, format="v4l2")
    return LiveSource("camera", opener)


@contextmanager
def _open_pipe(pipe: int | str) -> Iterator[Source]:
    # A buffered read would wait for a full buffer, which can be seconds of video.
    with (
        open(pipe, "rb", buffering=0, closefd=isinstance(pipe, str)) as file,
        _open(file, SELF_CONTAINED | _QUICK_START) as source,
    ):
        yield source


@contextmanager
def _open(target: Any, options: dict[str, str], **settings: Any) -> Iterator[Source]:
    try:
        with av.open(
            target,
            "r",
            options=DECODER_OPTIONS,
            container_options=options,
            metadata_errors="ignore",
            **settings,
        ) as container:
            yield Source(container)
    except av.ExitError:
        raise VideoError(f"Nothing came for {SILENCE_SECONDS} seconds.") from None
    except av.FFmpegError as error:
        raise VideoError(f"{error.strerror}.") from None
