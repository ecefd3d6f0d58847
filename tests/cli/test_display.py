"""Progress as a log shows it and as a terminal does."""

import io
import logging
import sys
import threading
from contextlib import redirect_stderr
from types import SimpleNamespace

import pytest

from twostream import progress
from twostream.cli import display as display_module
from twostream.cli.display import display

NAME = "[red]x[/red] :smile: \x1b]0;title\x07跳舞"
SHOWN = "[red]x[/red] :smile: \\x1b]0;title\\x07跳舞"


class Stderr(io.StringIO):
    def __init__(self, is_terminal=False, awaited="\0"):
        super().__init__()
        self.isatty, self._awaited, self.has_it = lambda: is_terminal, awaited, threading.Event()

    def write(self, text):
        if self._awaited in text:
            self.has_it.set()
        return super().write(text)

    def messages(self):
        return [line.partition("  ")[2] for line in self.getvalue().splitlines()]


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1000, monotonic=lambda: clock.now)
    monkeypatch.setattr(progress, "time", clock)
    return clock


def test_a_log_gets_the_plan_and_the_time_left(clock):
    with redirect_stderr(Stderr()) as stderr, display(), progress.plan(["extract", "train"]):
        progress.reach("train")
        progress.reach("extract")
        with progress.track(NAME, 200) as update:
            # It resumes at 100 after a minute's start, and then does one a second.
            for seconds, done in ((60, 100), (1, 101), (19, 120)):
                clock.now += seconds
                update(done, "a note")
    assert stderr.messages() == [
        "Plan: extract, train",
        "Stage 2 of 2: train",
        f"{SHOWN}: 50%, 01:00 so far, a note",
        f"{SHOWN}: 60%, 01:20 left, a note",
        f"{SHOWN}: done in 01:20, a note",
    ]


def test_a_plan_with_no_work_shows_nothing():
    with redirect_stderr(Stderr(is_terminal=True)) as stderr, display(), progress.plan(["a", "b"]):
        progress.reach("b")
    assert stderr.getvalue() == ""


def test_a_log_is_told_of_work_that_reports_nothing(monkeypatch):
    monkeypatch.setattr(display_module, "_SILENT_SECONDS", 0.05)
    stderr = Stderr(awaited="waiting for Ray: 00:")
    with redirect_stderr(stderr), display(), progress.busy("waiting for Ray"):
        assert stderr.has_it.wait(30)


def test_a_terminal_gets_bars_and_is_left_as_it_was(clock, monkeypatch):
    for name in ("TTY_COMPATIBLE", "TTY_INTERACTIVE", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "160")
    stderr, threads = Stderr(is_terminal=True, awaited="3M/6M"), threading.enumerate()
    with pytest.raises(KeyboardInterrupt), redirect_stderr(stderr), display():  # noqa: SIM117
        with progress.plan(["train", "refit"]), progress.track(NAME, 4) as update:
            update(1)
            clock.now += 30
            update(2)
            logging.getLogger("twostream.any").warning("Set aside %s", NAME)
            print("\rweights:  50%|##  | 3M/6M [00:01<00:01]", end="", file=sys.stderr)
            assert stderr.has_it.wait(30)
            raise KeyboardInterrupt
    drawn = stderr.getvalue()
    assert "[train]" in drawn and "50%  01:00 left" in drawn and f"Set aside {SHOWN}\n" in drawn
    assert f"{SHOWN} " in drawn and "\x1b]" not in drawn and "|##" not in drawn
    assert drawn.rindex("\x1b[?25h") > drawn.rindex("\x1b[?25l")  # The cursor is shown again.
    for thread in set(threading.enumerate()) - set(threads):
        thread.join(30)
        assert not thread.is_alive()


def test_an_error_cannot_command_the_terminal(twostream):
    stderr = twostream("runs", f"--tracking-uri=sqlite:///{NAME}").stderr
    assert "title\\x07" in stderr and "\x1b" not in stderr
