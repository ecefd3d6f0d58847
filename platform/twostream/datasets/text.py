"""A list file as lines of text, within the limits on its length."""

import io
import math
from collections.abc import Iterator
from dataclasses import dataclass
from unicodedata import normalize

from charset_normalizer import from_bytes

from twostream.errors import InputError
from twostream.storage import Location

MAX_LIST_BYTES = 512 * 2**20
MAX_LIST_LINES = 5_000_000
MAX_LINE_CHARACTERS = 10_000

# What spreadsheets save. With more code pages, a list with one accent is taken for Chinese.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_MAX_CHAOS = 0.2


@dataclass(frozen=True)
class ListFile:
    name: str
    lines: list[str]  # each with its line end

    @classmethod
    def read(cls, location: Location, max_line_characters: int = MAX_LINE_CHARACTERS) -> "ListFile":
        name = location.name
        if location.size() > MAX_LIST_BYTES:
            raise InputError(f"{name} is over the limit of {MAX_LIST_BYTES // 2**20} MiB a list.")
        text = _decoded(location)
        if max(text.count("\n"), text.count("\r")) > MAX_LIST_LINES:
            raise InputError(f"{name} is over the limit of {MAX_LIST_LINES:,} lines a list.")
        if not text or text.isspace():
            raise InputError(f"{name} is empty.")
        # One spelling of each accent, so that a class or a group cannot fall in two.
        file = cls(name, io.StringIO(normalize("NFC", text), newline=None).readlines())
        for number, content in enumerate(file.lines, 1):
            if len(content) > max_line_characters:
                raise file.error(number, f"over the limit of {max_line_characters:,} characters")
        return file

    def filled_lines(self) -> Iterator[tuple[int, str]]:
        """The number and the stripped text of each line that is not blank."""
        for number, line in enumerate(self.lines, 1):
            if stripped := line.strip():
                yield number, stripped

    def pairs(self, form: str) -> Iterator[tuple[int, str, str]]:
        """Each line's number, its text up to the last word, and that word."""
        for number, line in self.filled_lines():
            words = line.rsplit(None, 1)
            if len(words) != 2:
                raise self.unexpected(number, form)
            yield number, words[0], words[1]

    def unexpected(self, number: int, form: str) -> InputError:
        return self.error(number, f"expected {form}, not {self.lines[number - 1].strip()[:120]!r}")

    def error(self, number: int, cause: str) -> InputError:
        return InputError(f"{self.name}, line {number}: {cause}.")


def _decoded(location: Location) -> str:
    """Valid UTF-8 is taken as it is, however odd its names look."""
    matches = from_bytes(
        location.read_bytes(),
        cp_isolation=_ENCODINGS,
        threshold=math.inf,
        preemptive_behaviour=False,
    )
    for match in sorted(matches, key=lambda match: match.encoding != "utf_8"):
        if (match.encoding == "utf_8" or match.bom or match.chaos < _MAX_CHAOS) and (
            "\0" not in (text := str(match))
        ):
            return text
    raise InputError(f"{location.name} is not text in a known encoding; save it as UTF-8 CSV.")
