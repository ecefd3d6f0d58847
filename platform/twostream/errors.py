"""The errors that reach users as one sentence instead of a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A mistake in the user's input. Commands exit with status 2."""


class JobError(RuntimeError):
    """A failure with a known cause that is not the input's fault. Commands exit with status 1."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """The end of a sentence: "; did you mean 'x'?" if a choice is close, else a full stop."""
    close = get_close_matches(word, list(choices), n=1)
    return f"; did you mean {close[0]!r}?" if close else "."
