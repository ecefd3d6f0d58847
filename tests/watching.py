"""Watching without regard to how fast this machine is."""

import json
import math
import os
import threading
from contextlib import redirect_stdout, suppress
from io import StringIO

import pytest

from twostream.cli import main
from twostream.live import feed
from twostream.live.take import Take


def set_clock(monkeypatch, seconds):
    """At -inf no frame is ever due, so nothing is dropped. At inf all of them are."""
    monkeypatch.setattr(Take, "clock", lambda _: seconds)
    monkeypatch.setattr(Take, "catch_up", lambda _: None)
    monkeypatch.setattr(feed, "_MOST_DECODING_LAG_SECONDS", math.inf)


def piped(file):
    """A named pipe that gives the file's bytes once."""

    def write():
        with suppress(BrokenPipeError):
            pipe.write_bytes(file.read_bytes())

    os.mkfifo(pipe := file.with_suffix(".pipe"))
    threading.Thread(target=write, daemon=True).start()
    return pipe


def watched(*arguments):
    """The lines of a `twostream watch` that ends well."""
    with redirect_stdout(StringIO()) as stdout, pytest.raises(SystemExit, match="0"):
        main(["watch", *map(str, arguments)])
    return [json.loads(line) for line in stdout.getvalue().splitlines()]
